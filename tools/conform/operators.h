#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onefold/tensor.h"

namespace onefold::conform {

/// The range that an operand's ordinary values are drawn from.
struct Values {
  double low = -4;
  double high = 4;
  bool nonzero = false;
  /// An integer that the operator must refuse. Special values then keep to the sign of `low`, and to `nonzero`.
  std::optional<std::int64_t> refused = std::nullopt;
  double zeros = 0;  ///< The share of elements that are made 0.
};

struct Operand {
  Dims shape;
  Values values = {};
  std::optional<DType> dtype = std::nullopt;  ///< The case's dtype, when absent.
};

/// What an operator is called with.
struct Arguments {
  const Tensors& operands;
  const Dims& shape;  ///< The case's shape and dtype, for operators that have no operands.
  DType dtype;
  Out out;

  const Tensor& operator[](int i) const { return operands[i]; }
};

/// What an error is measured against, beside the right value itself.
enum class Scale : std::uint8_t {
  value,    ///< Nothing else: no terms cancel.
  largest,  ///< The largest element of the result, or 1.
  terms,    ///< The same operator on the operands' magnitudes, which for a sum is the sum of its terms' sizes.
};

struct Traits {
  double ulps = 0;  ///< Of the precision that the dtype computes in. 0 asks for the CPU's result exactly.
  Scale scale = Scale::value;
  bool elementwise = false;
  bool either_zero = false;  ///< The sign of a zero is not specified.
  bool rescales = false;     ///< It is right on values whose squares overflow.
  bool has_out = true;
  bool has_values = true;
};

/// One way to call a public operator.
struct Entry {
  std::string name;  ///< "exp", or "operator:variant" for each entry of an operator that has several.
  std::function<Tensor(const Arguments&)> call;
  std::function<std::vector<Operand>(const Dims& shape)> operands;
  Traits traits;

  std::string operator_name() const { return name.substr(0, name.find(':')); }
};

/// Every public operator. The entries of one operator are adjacent.
const std::vector<Entry>& entries();

}  // namespace onefold::conform
