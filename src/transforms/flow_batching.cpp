// Control flow under vmap.
//
// Where the items of a batch disagree on a predicate, an item that should not run repeats work that one should. So it
// cannot fail a check, loop for ever, or put NaN into a gradient.

#include "onefold/control_flow.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "transforms/batching.h"
#include "transforms/flow_calls.h"

namespace onefold {
namespace {

/// For each item, `a` if it `is_chosen`, and otherwise `b`.
Tensor chosen(const Tensor& is_chosen, const Tensor& a, const Tensor& b) {
  Dims shape = Dims::filled(a.ndim(), 1);
  shape[0] = is_chosen.size();
  return where(primitive::reshape(is_chosen, shape), a, b);
}

class FlowBatcher {
 public:
  FlowBatcher(const Flow& flow, const Tensors& inputs, Attributes is_batched, std::int64_t size)
      : flow_(flow), body_(*flow.bodies[0]), inputs_(inputs), is_batched_(is_batched), size_(size) {}

  Tensors run() {
    if (!flow_.is_loop()) return flow_.has_predicate() && is_batched_[0] != 0 ? both_branches() : one_branch();
    for (int i = flow_.carry_count; i < flow_.first_whole(); ++i) {
      if (is_batched_[i] != 0) inputs_[i] = moveaxis(inputs_[i], 0, 1);
    }
    settle_carries();
    if (flow_.kind == Flow::Kind::scan) return batched_scan();
    if (is_batched_[0] != 0) return uneven_loop();
    return while_loop(
        guard_of, [&](const Tensors& carry) { return turn(carry); }, carries());
  }

 private:
  static Tensor guard_of(const Tensors& carry) { return carry[0]; }

  Tensors carries() const { return part_of(inputs_, 0, flow_.carry_count); }
  int rank_of(std::size_t result) const { return body_.nodes[body_.outputs[result]].type.shape.size(); }

  Tensors all_batched(Tensors results) const {
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = with_batch(results[i], rank_of(i), size_);
    return results;
  }

  /// The body, on the carries and then the slices.
  Tensors turn(const Tensors& varying) const {
    Tensors results = replay_batched(body_, joined(varying, std::span(inputs_).subspan(varying.size())), size_);
    for (int i = 0; i < flow_.carry_count; ++i) {
      if (is_batched_[i] != 0) results[i] = with_batch(results[i], rank_of(i), size_);
    }
    return results;
  }

  /// Gives the batch's axis to each carry that gains it in some turn.
  void settle_carries() {
    for (Key before; before != is_batched_;) {
      before = is_batched_;
      Tensors types = carries();
      for (int i = flow_.carry_count; i < flow_.first_whole(); ++i) types.push_back(item_of(inputs_[i]));
      probe(types, [&](const Tensors& varying) {
        const Tensors results = turn(varying);
        const bool is_uneven = flow_.has_predicate() && results[0].ndim() > 0;
        for (int i = 0; i < flow_.carry_count; ++i)
          is_batched_[i] = is_uneven || results[i].ndim() > rank_of(i) ? 1 : 0;
      });
      for (int i = 0; i < flow_.carry_count; ++i) {
        if (is_batched_[i] != 0) inputs_[i] = with_batch(inputs_[i], rank_of(i), size_);
      }
    }
  }

  Tensors batched_scan() const {
    const auto step = [&](const Tensors& carry, const Tensors& x) {
      const Tensors results = turn(joined(carry, x));
      return Scanned{part_of(results, 0, carry.size()), part_of(results, carry.size(), results.size())};
    };
    auto [carry, ys] =
        scan(step, carries(), part_of(inputs_, flow_.carry_count, flow_.first_whole()), {flow_.length, flow_.reverse});
    for (std::size_t i = 0; i < ys.size(); ++i) {
      if (ys[i].ndim() > rank_of(carry.size() + i) + 1) ys[i] = moveaxis(ys[i], 1, 0);
    }
    return joined(carry, ys);
  }

  /// The inputs, with those of the first item that `runs` in place of those of each item that does not.
  Tensors with_substitutes(const Tensor& runs) const {
    const Tensor first = argmax(astype(runs, DType::int32), 0, true);
    Tensors inputs = inputs_;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_batched_[i] != 0) inputs[i] = chosen(runs, inputs[i], take(stop_gradient(inputs[i]), first, 0));
    }
    return inputs;
  }

  /// A while_loop whose items end at different turns. One that has ended repeats its last turn.
  Tensors uneven_loop() {
    if (size_ == 0) return carries();
    const Tensors init = carries();
    const std::size_t count = init.size();
    inputs_ = with_substitutes(init[0]);
    // It carries whether any item goes on, what the next turn takes, and what the last one gave.
    const auto body = [&](const Tensors& carry) {
      const Tensors results = turn(part_of(carry, 1, 1 + count));
      Tensors next{any(results[0])};
      for (std::size_t i = 0; i < count; ++i) next.push_back(chosen(results[0], results[i], carry[1 + i]));
      return joined(next, results);
    };
    const Tensors last = while_loop(guard_of, body, joined(joined(Tensors{any(init[0])}, carries()), init));
    Tensors results;
    for (std::size_t i = 0; i < count; ++i) results.push_back(chosen(init[0], last[1 + count + i], init[i]));
    return results;
  }

  /// A checkpoint, or a cond whose predicate the items share.
  Tensors one_branch() const {
    const auto branches = [&] {
      Tensors results;
      for (const std::shared_ptr<const Dag>& body : flow_.bodies)
        results = joined(results, replay_batched(*body, inputs_, size_));
      const std::size_t count = body_.outputs.size();
      for (std::size_t i = 0; i < results.size(); ++i) {
        const Tensor& other = results[(i + count) % results.size()];
        if (other.ndim() > results[i].ndim()) results[i] = with_batch(results[i], results[i].ndim(), size_);
      }
      return results;
    };
    return call_branches(flow_.has_predicate() ? inputs_[0] : Tensor(), branches, inputs_);
  }

  Tensors both_branches() const {
    const auto nothing = [&](const Tensors& /*operands*/) {
      Tensors results;
      for (const int output : body_.outputs)
        results.push_back(zeros(body_.nodes[output].type.shape, body_.nodes[output].type.dtype));
      return all_batched(results);
    };
    if (size_ == 0) return nothing({});
    const auto branch = [&](int number, const Tensor& runs) {
      const auto work = [&](const Tensors& /*operands*/) {
        return all_batched(replay_batched(*flow_.bodies[number], with_substitutes(runs), size_));
      };
      return cond(any(runs), work, nothing);
    };
    const Tensors if_false = branch(0, logical_not(inputs_[0]));
    Tensors results = branch(1, inputs_[0]);
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = chosen(inputs_[0], results[i], if_false[i]);
    return results;
  }

  const Flow& flow_;
  const Dag& body_;  ///< The first.
  Tensors inputs_;   ///< A sliced one has the batch's axis second.
  Key is_batched_;
  std::int64_t size_;
};

}  // namespace

Tensors batched_flow(const Flow& flow, const Tensors& inputs, Attributes is_batched, std::int64_t batch_size) {
  return FlowBatcher(flow, inputs, is_batched, batch_size).run();
}

}  // namespace onefold
