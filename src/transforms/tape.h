#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onefold/graph.h"
#include "transforms/foreign_writes.h"
#include "transforms/gradient_sum.h"
#include "transforms/operator_state.h"
#include "transforms/write_log.h"

namespace onefold {

struct Coupling;

/// The calls that lead from some primals to some results, kept so that gradients can flow back through them.
class Tape {
 public:
  Tape() = default;
  /// Goes on from the calls and the primals of `earlier`, so that its pullback can be differentiated by those.
  explicit Tape(std::shared_ptr<const Tape> earlier);

  /// Runs `function` on stand-ins for the `primals` that `varied` marks, and on the others as they are.
  Tensors run(const Function& function, std::span<const Tensor> primals, const std::vector<bool>& varied);

  /// Takes a gradient for each result to one for each primal. Undefined means zero.
  Tensors pull_back(std::span<const Tensor> gradients) const;

  bool watches(const Tensor& tensor) const { return tensor.defined() && watched_.contains(value_of(tensor).identity); }
  /// How many of the references to the tensor's memory are this tape's.
  std::int64_t holds_on(const Tensor& tensor) const;
  void record(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
              std::span<const Tensor> outputs, std::shared_ptr<const CallSite> site);

 private:
  using Identities = SmallVector<std::uint64_t, 2>;
  using Sums = std::unordered_map<std::uint64_t, GradientSum>;
  using Readers = std::unordered_map<std::uint64_t, std::vector<std::size_t>>;  ///< The entries that take each tensor.

  /// What the checks of couplings work out once in a pullback, and only if they need it.
  struct Usage {
    Readers readers;
    std::unordered_map<const Coupling*, Tensors> lone_weights;
  };

  struct Entry {
    std::shared_ptr<const OperatorState> op;
    AttributeList attributes;
    Tensors inputs;   ///< One whose elements the gradient does not read may have no memory.
    Tensors outputs;  ///< Undefined unless a rule may read them.
    Identities output_identities;
    std::vector<bool> needed;
    Tensors seals;                         ///< For the inputs, up to the last that has one.
    std::shared_ptr<const CallSite> site;  ///< The call's, which its gradient takes too. It is often null.
    WriteLog::Time time = WriteLog::now();

    Backward call(std::span<const Tensor> gradients) const { return {gradients, outputs, inputs, attributes, needed}; }
    void keep_inputs(std::span<const Tensor> results);
    void check_unchanged(const Backward& call, Audit& audit) const;
    bool try_pull_back_region(Sums& sums) const;
  };

  std::uint64_t watch(const Tensor& tensor);

  // These are in coupling.cpp. `gradients` are those of the results.
  void check_coupling(const Entry& entry, Tensors& arriving, std::span<const Tensor> gradients, Usage& usage) const;
  /// Of the scales of all calls whose other results are unused, added up for each shape.
  Tensors lone_weights(const Coupling& coupling, std::span<const Tensor> gradients, const Readers& readers) const;
  Tensor weights_at(std::uint64_t identity, std::span<const Tensor> gradients, const Readers& readers) const;

  WriteLog log_;
  std::shared_ptr<const Tape> earlier_;  ///< Its log has the writes since its calls.
  std::unordered_set<std::uint64_t> watched_;
  std::vector<Entry> entries_;
  Identities primals_;  ///< With 0 for what is not watched.
  Identities results_;
};

}  // namespace onefold
