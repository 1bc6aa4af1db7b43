#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

struct OperatorState;

/// An operator's structural arguments (axes, flags, dtypes). Each distinct list is traced apart.
using Attributes = std::span<const std::int64_t>;

/// What a derivative rule is given. The tensors are live, so a rule over them differentiates again.
struct Backward {
  std::span<const Tensor> gradients;  ///< One per output. Undefined where no gradient reached that output.
  std::span<const Tensor> outputs;
  std::span<const Tensor> inputs;
  Attributes attributes;
  std::vector<bool> needed;  ///< One per input. Work on the others is harmless: it is removed.
};

/// A named function of tensors, in untyped form. `Composite` is the usual way to make one.
///
/// The body runs on traced tensors, once for each set of shapes, dtypes and attributes, and must be pure. It is fused
/// into kernels. Half types compute in float32 inside it, and round once on the way out.
class Operator {
 public:
  using Body = std::function<Tensors(std::span<const Tensor> inputs, Attributes attributes)>;
  /// Returns one gradient per input, undefined for zero. Each is summed down to its input's shape and cast to its
  /// dtype.
  using Rule = std::function<Tensors(const Backward&)>;

  /// Without a rule, gradients are derived from the body.
  Operator(std::string name, Body body, Rule rule = nullptr);

  const std::string& name() const;

  /// `outputs` has one entry per result. An undefined entry is given a new tensor; any other is written, as with `Out`.
  void call(std::span<const Tensor> inputs, Attributes attributes, std::span<Tensor> outputs) const;

  /// `call`, for one result.
  Tensor operator()(std::span<const Tensor> inputs, Attributes attributes = {}, Out out = {}) const {
    Tensor result = out.tensor != nullptr ? *out.tensor : Tensor();
    call(inputs, attributes, {&result, 1});
    return result;
  }

 private:
  std::shared_ptr<const OperatorState> state_;
};

/// Whether this thread is under `grad`, or inside a trace.
bool is_recording();

}  // namespace onefold
