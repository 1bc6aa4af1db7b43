#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "core/cache.h"
#include "core/fork.h"
#include "graph/dag.h"

namespace onefold {

class NumberChecks;

/// A composite or a primitive.
struct OperatorState : std::enable_shared_from_this<OperatorState> {
  std::string name;
  Operator::Body body;
  Operator::Rule rule;
  std::optional<Primitive> primitive;
  bool transparent = false;          ///< See `Callee`.
  bool is_transfer = false;          ///< It moves its input to another device, and so is never traced.
  bool may_omit_outputs = false;     ///< An undefined output is a gradient of zero.
  bool has_borrowed_name = false;    ///< The user chose the name, so it must not pick a vendor's routine.
  std::shared_ptr<const Dag> graph;  ///< If set, the definition for every call.
  const std::uint64_t id = unique_id();

  /// Traces the body for these types, attributes and device, or recalls it.
  std::shared_ptr<const Callee> callee(std::span<const Tensor> inputs, Attributes attributes, Device device) const;

  /// `dispatch`, with the checks that the body makes on its numbers.
  void call(std::span<const Tensor> inputs, Attributes attributes, std::span<Tensor> outputs) const;
  /// Those checks alone, for a caller that has traced the body.
  void run_number_checks(std::span<const Tensor> inputs, Attributes attributes, Device device) const;

  /// The composite that takes this one's inputs, outputs and their gradients to the gradients of its inputs.
  const OperatorState& backward() const;

  /// The composite that does this one to each item of a batch. See batching.h.
  const OperatorState& batched() const;

  /// Runs `work`, and blames its errors on this operator unless it is transparent.
  template <class Work>
  auto take_blame(const Work& work) const {
    return transparent ? work() : blaming(name, work);
  }

 private:
  struct Definition {
    std::shared_ptr<const Dag> dag;
    std::shared_ptr<const NumberChecks> checks;  ///< Null if there are none.
  };

  /// Whether any trace of the body so far has given its numbers to an operator that checks them.
  bool has_number_checks() const { return has_number_checks_.load(std::memory_order_relaxed); }

  Definition trace_definition(std::span<const Tensor> inputs, Attributes attributes, Device device) const;
  Definition definition_for(std::span<const Tensor> inputs, Attributes attributes, Device device) const;

  mutable ForkSafeMutex mutex_;
  mutable BoundedCache<Definition> definitions_{256};
  mutable std::atomic<bool> has_number_checks_ = false;
  mutable std::shared_ptr<const OperatorState> backward_;
  mutable std::shared_ptr<const OperatorState> batched_;
};

const OperatorState& primitive_operator(Primitive primitive);

/// All of a type but its sizes, as a word of a key.
inline std::int64_t summary_of(const ValueType& type) {
  return static_cast<int>(type.dtype) | static_cast<int>(type.number) << 8 | type.shape.size() << 16;
}

/// Appends what tracing can see of `tensors`.
void append_types(Key& key, std::span<const Tensor> tensors);

}  // namespace onefold
