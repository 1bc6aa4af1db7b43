#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/fuse.h"
#include "runtime/backend.h"

namespace onefold {

/// A call compiled for exact shapes, strides and dtypes.
class Plan {
 public:
  /// The tensors show the layouts to plan for. An undefined output is one that the plan will allocate.
  Plan(const std::shared_ptr<const Callee>& call, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
       const Backend& backend);

  /// Whether `run` may write straight to the given outputs: not if that could spoil an input before it is read, nor if
  /// an error could leave them half written.
  bool can_write_directly(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const;

  std::vector<KernelReport> report() const;

 private:
  struct Output {
    bool present = false;
    ValueType type;
    Dims strides;
    std::vector<int> replaceable_inputs;  ///< Those whose very memory it may be.
  };

  struct PlannedStep {
    std::unique_ptr<Executable> executable;
    std::int64_t workspace;
  };

  void compile(const Fused& fused, const std::vector<std::int64_t>& fresh_bytes, const Backend& backend);

  Tensors captures_;
  int input_count_;  ///< With the captures.
  std::vector<Output> outputs_;
  std::vector<PlannedStep> steps_;
  std::vector<std::int64_t> temporary_offsets_;
  std::int64_t arena_bytes_ = 0;
  bool checks_data_ = false;
};

/// Throws unless a result of this type may be written to `out`.
void check_output(const ValueType& result, const Tensor& out);

}  // namespace onefold
