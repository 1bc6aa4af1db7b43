#pragma once

#include <unordered_set>
#include <vector>

#include "onefold/graph.h"
#include "transforms/operator_state.h"
#include "transforms/write_log.h"

namespace onefold {

/// The calls that lead from some primals to some results, kept so that gradients can flow back through them.
class Tape {
 public:
  /// Runs `function` on stand-ins for the `primals` that `varied` marks, and on the others as they are.
  Tensors run(const Function& function, std::span<const Tensor> primals, const std::vector<bool>& varied);

  /// Takes a gradient for each result to one for each primal. Undefined means zero.
  Tensors pull_back(std::span<const Tensor> gradients) const;

  bool watches(const Tensor& tensor) const { return tensor.defined() && watched_.contains(value_of(tensor).identity); }
  void record(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
              std::span<const Tensor> outputs);

 private:
  using Identities = SmallVector<std::uint64_t, 2>;

  struct Entry {
    std::shared_ptr<const OperatorState> op;
    AttributeList attributes;
    Tensors inputs;
    Tensors outputs;  ///< Undefined unless a rule may read them.
    Identities output_identities;
    std::vector<bool> needed;
    WriteLog::Time time = WriteLog::now();
  };

  std::uint64_t watch(const Tensor& tensor);

  WriteLog log_;
  std::unordered_set<std::uint64_t> watched_;
  std::vector<Entry> entries_;
  Identities primals_;  ///< With 0 for what is not watched.
  Identities results_;
};

}  // namespace onefold
