// Sample calls of the built-in operators, for programs that check or time all of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onefold/tensor.h"

namespace onefold::registry {

struct OperatorInfo;

/// What an operand's ordinary values are drawn from.
struct ValueRange {
  double low = -4;
  double high = 4;
  bool nonzero = false;
  /// An integer that the operator must refuse. Special values then keep to the sign of `low`, and to `nonzero`.
  std::optional<std::int64_t> refused = std::nullopt;
  double zeros = 0;  ///< The share of elements that are made 0.
};

/// Describes a tensor that the caller of a sample makes.
struct Operand {
  Dims shape;
  ValueRange values = {};
  std::optional<DType> dtype = std::nullopt;  ///< The case's dtype, when absent.
};

/// One call of a sample. The shape and dtype that the caller chooses are the case.
struct SampleCall {
  const Tensors& operands;
  const Dims& shape;  ///< The case's shape and dtype, for operators that take them as arguments.
  DType dtype;
  Out out;

  const Tensor& operator[](int i) const { return operands[i]; }
};

/// What an error is measured against, beside the right value itself.
enum class ErrorScale : std::uint8_t {
  value,    ///< Nothing else: no terms cancel.
  largest,  ///< The largest element of the result, or 1.
  terms,    ///< The same operator on the operands' magnitudes, which for a sum is the sum of its terms' sizes.
};

/// How far two devices may differ, and on which values they must agree.
struct Accuracy {
  double ulps = 0;  ///< Of the precision that the dtype computes in. 0 asks for equal results.
  ErrorScale scale = ErrorScale::value;
  bool elementwise = false;  ///< It holds for every pair of special values, and operands broadcast.
  bool either_zero = false;  ///< The sign of a zero is not specified.
  bool rescales = false;     ///< It holds on values whose squares overflow.
  bool has_values = true;    ///< False if the result is uninitialised.
};

/// One way to call an operator, at any shape and dtype. The operator may still refuse some of those.
struct Sample {
  std::string operator_name;  ///< As the registry spells it.
  std::string variant;        ///< Tells apart the samples of one operator, such as "first" and "last". May be empty.
  std::function<std::vector<Operand>(const Dims& shape)> operands;
  /// Leaves the operands as they are. Of several results, it gives one, or all of them joined.
  std::function<Tensor(const SampleCall&)> call;
  bool has_out = false;  ///< Whether `call` takes `SampleCall::out`.
  Accuracy accuracy;
};

/// The samples that are stated beside the operator's body, or else one that follows from its declaration. They refer
/// to `info`.
std::vector<Sample> samples(const OperatorInfo& info);

/// The samples of the C++ operators that the registry cannot list, such as `index`.
std::vector<Sample> unlisted_samples();

}  // namespace onefold::registry
