// The gradient of a flow is another flow, which computes the body again. So it differentiates to any order.

#include "onefold/control_flow.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "transforms/batching.h"
#include "transforms/flow_calls.h"
#include "transforms/replay.h"
#include "transforms/tangents.h"
#include "transforms/tape.h"

namespace onefold {
namespace {

Function replaying(const Dag& body) {
  return [&body](const Tensors& inputs) { return replay(body, inputs); };
}

/// A gradient in exactly this dtype, and zeros in place of none.
Tensor as_term(const Tensor& gradient, const Dims& shape, DType dtype) {
  return gradient.defined() ? primitive::cast(gradient, dtype) : zeros(shape, dtype);
}

/// `packed`, spread over the places that `is_present` marks.
Tensors unpacked(std::span<const Tensor> packed, const std::vector<bool>& is_present) {
  Tensors all(is_present.size());
  for (std::size_t i = 0, next = 0; i < all.size(); ++i) {
    if (is_present[i]) all[i] = packed[next++];
  }
  return all;
}

/// A scan in the other direction. It carries the gradients of the carries, and the sums of those of the whole inputs.
class ScanGradient {
 public:
  ScanGradient(const Flow& flow, const Backward& call)
      : flow_(flow), call_(call), is_varied_(call.needed), is_reached_(call.inputs.size()) {
    xs_ = joined(call.outputs.last(flow.carry_count), call.inputs.subspan(flow.carry_count, flow.sliced_count));
    for (int i = 0; i < std::ssize(call.gradients); ++i) {
      if (!call.gradients[i].defined()) continue;
      if (i < flow.carry_count) is_reached_[i] = true;
      if (i >= flow.carry_count) xs_.push_back(call.gradients[i]);
    }
    settle();
  }

  Tensors run() {
    Tensors init;
    for (int i = 0; i < std::ssize(is_reached_); ++i) {
      if (is_reached_[i] && !flow_.is_sliced(i))
        init.push_back(
            as_term(i < flow_.carry_count ? call_.gradients[i] : Tensor(), call_.inputs[i].shape(), dtype_of(i)));
    }
    const auto step = [&](const Tensors& carry, const Tensors& x) {
      const Tensors gradients = pull_back(carry, x);
      Scanned next;
      for (int i = 0; i < std::ssize(is_reached_); ++i) {
        if (!is_reached_[i]) continue;
        const bool is_whole = i >= flow_.first_whole();
        const Tensor term = as_term(gradients[i], (is_whole ? call_.inputs[i] : x[i]).shape(), dtype_of(i));
        (flow_.is_sliced(i) ? next.ys : next.carry).push_back(is_whole ? carry[next.carry.size()] + term : term);
      }
      return next;
    };
    const auto [carry, ys] = scan(step, init, xs_, {flow_.length, !flow_.reverse});
    const auto carried = std::count(is_reached_.begin(), is_reached_.begin() + flow_.carry_count, true);
    return unpacked(joined(joined(part_of(carry, 0, carried), ys), part_of(carry, carried, carry.size())), is_reached_);
  }

 private:
  /// Half types add up in float32.
  DType dtype_of(int input) const {
    const DType dtype = call_.inputs[input].dtype();
    return input >= flow_.first_whole() && is_half(dtype) ? DType::float32 : dtype;
  }

  /// The gradients of one turn's inputs. `later` starts with those of the carries that it gave.
  Tensors pull_back(const Tensors& later, const Tensors& x) {
    Tensors gradients = unpacked(later, {is_reached_.begin(), is_reached_.begin() + flow_.carry_count});
    auto next = x.begin() + flow_.first_whole();
    for (const Tensor& stacked : call_.gradients.subspan(flow_.carry_count))
      gradients.push_back(stacked.defined() ? *next++ : Tensor());
    const Tensors inputs = joined(part_of(x, 0, flow_.first_whole()), call_.inputs.subspan(flow_.first_whole()));
    Tape tape;
    const Tensors results = tape.run(replaying(*flow_.bodies[0]), inputs, is_varied_);
    for (int i = 0; i < flow_.carry_count; ++i) is_varied_[i] = is_varied_[i] || tape.watches(results[i]);
    return tape.pull_back(gradients);
  }

  /// What one turn passes on, the next may pass further. Zeros for the rest would cost work, and turn an infinite slope
  /// that nothing uses into NaN.
  void settle() {
    for (bool has_grown = true; has_grown;) {
      const auto before = std::pair(is_varied_, is_reached_);
      Tensors types;
      for (int i = 0; i < flow_.carry_count; ++i) {
        if (is_reached_[i]) types.push_back(call_.inputs[i]);
      }
      const std::size_t carried = types.size();
      for (const Tensor& x : xs_) types.push_back(item_of(x));
      probe(types, [&](const Tensors& all) {
        const Tensors gradients = pull_back(all, part_of(all, carried, all.size()));
        for (std::size_t i = 0; i < gradients.size(); ++i) is_reached_[i] = is_reached_[i] || gradients[i].defined();
      });
      const auto same_carries = [&](const std::vector<bool>& a, const std::vector<bool>& b) {
        return std::equal(a.begin(), a.begin() + flow_.carry_count, b.begin());
      };
      has_grown = !same_carries(before.first, is_varied_) || !same_carries(before.second, is_reached_);
    }
  }

  const Flow& flow_;
  const Backward& call_;
  std::vector<bool> is_varied_;   ///< For each input, whether it depends in some turn on one whose gradient is needed.
  std::vector<bool> is_reached_;  ///< For each input, whether a gradient reaches it in some turn.
  Tensors xs_;                    ///< The carries of each turn, the sliced inputs, and the stacked results' gradients.
};

Tensors branch_gradients(const Flow& flow, const Backward& call) {
  std::vector<bool> is_reached(call.inputs.size());
  const auto branches = [&] {
    std::vector<Tensors> by_branch;
    for (const std::shared_ptr<const Dag>& body : flow.bodies) {
      Tape tape;
      tape.run(replaying(*body), call.inputs, call.needed);
      const Tensors& gradients = by_branch.emplace_back(tape.pull_back(call.gradients));
      for (std::size_t i = 0; i < gradients.size(); ++i) is_reached[i] = is_reached[i] || gradients[i].defined();
    }
    Tensors results;
    for (const Tensors& gradients : by_branch) {
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        if (is_reached[i]) results.push_back(as_term(gradients[i], call.inputs[i].shape(), call.inputs[i].dtype()));
      }
    }
    return results;
  };
  const Tensors gradients = call_branches(flow.has_predicate() ? call.inputs[0] : Tensor(), branches, {});
  return unpacked(gradients, is_reached);
}

}  // namespace

Tensors flow_gradients(const Flow& flow, const Backward& call) {
  if (flow.kind == Flow::Kind::scan) return ScanGradient(flow, call).run();
  if (flow.kind == Flow::Kind::while_loop) throw NoReverseMode();
  return branch_gradients(flow, call);
}

}  // namespace onefold
