// The tape pulls arbitrary weights back to the scales, from where they first meet anything else that varies. Only those
// that were sliced off or masked on the way get 0, whatever the real gradient at that meeting happens to be.

#include "transforms/coupling.h"

#include <algorithm>
#include <set>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/math.h"
#include "onefold/transforms.h"
#include "transforms/backward.h"
#include "transforms/dispatch.h"
#include "transforms/operator_traits.h"
#include "transforms/tape.h"

namespace onefold {
namespace {

std::vector<const Coupling*>& couplings() {
  static std::vector<const Coupling*> all;
  return all;
}

/// Positive, and without a pattern that a rule could cancel.
Tensor arbitrary_weights(const Tensor& like) {
  static const Composite op("arbitrary_weights", [](const Dims& shape, DType dtype) {
    const Tensor place = primitive::cast(primitive::iota(shape.product(), DType::int64), DType::float32);
    return primitive::reshape(primitive::cast(2 + sin(place), dtype), shape);
  });
  return op(like.shape(), like.dtype());
}

bool are_alike(const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && a.device() == b.device(); }

}  // namespace

Coupling::Coupling(std::string_view name, std::size_t scales, std::string_view scales_alone, Check check)
    : name(name), scales(scales), scales_alone(scales_alone), check(check) {
  couplings().push_back(this);
}

const Coupling* Coupling::of(const OperatorState& op) {
  const auto found = std::ranges::find(couplings(), built_in_name(op), &Coupling::name);
  return found == couplings().end() ? nullptr : *found;
}

Tensor Tape::weights_at(std::uint64_t identity, std::span<const Tensor> gradients, const Readers& readers) const {
  std::unordered_map<std::uint64_t, Tensor> weights;
  const auto add_weights = [&](std::uint64_t of, const Tensor& more) {
    if (more.defined()) weights[of] = weights[of].defined() ? weights[of] + more : more;
  };
  const auto use_all = [&](std::uint64_t of, const Tensor& like) { add_weights(of, arbitrary_weights(like)); };

  std::unordered_set<std::uint64_t> reached;
  std::set<std::size_t> waiting;
  const auto reach = [&](std::uint64_t next) {
    reached.insert(next);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (results_[i] == next && gradients[i].defined()) use_all(next, gradients[i]);
    }
    if (const auto found = readers.find(next); found != readers.end())
      waiting.insert(found->second.begin(), found->second.end());
  };
  const auto is_reached = [&](const Entry& entry, std::size_t i) {
    return entry.needed[i] && reached.contains(value_of(entry.inputs[i]).identity);
  };
  const auto is_meeting = [&](const Entry& entry) {
    for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
      if (entry.needed[i] && !is_reached(entry, i)) return true;
    }
    return false;
  };

  std::vector<const Entry*> passed;
  for (reach(identity); !waiting.empty();) {
    const Entry& entry = entries_[waiting.extract(waiting.begin()).value()];
    if (entry.op->may_omit_outputs) continue;  // a backward call uses no more than its forward call did
    // A product keeps its elements apart, so they can still be sliced off.
    if (!is_meeting(entry) || traits_of(*entry.op).passes_on_unused) {
      passed.push_back(&entry);
      for (const std::uint64_t output : entry.output_identities) {
        if (output != 0) reach(output);
      }
      continue;
    }
    for (std::size_t i = 0; i < entry.inputs.size(); ++i) {
      if (is_reached(entry, i)) use_all(value_of(entry.inputs[i]).identity, entry.inputs[i]);
    }
  }

  std::ranges::reverse(passed);
  for (const Entry* entry : passed) {
    Tensors arriving;
    for (const std::uint64_t output : entry->output_identities) arriving.push_back(weights[output]);
    if (std::ranges::none_of(arriving, &Tensor::defined)) continue;
    const Tensors leaving = is_meeting(*entry) ? Tensors(entry->inputs.size(), arriving[0])
                                               : input_gradients(*entry->op, entry->call(arriving), entry->time);
    for (std::size_t i = 0; i < leaving.size(); ++i) {
      if (!is_reached(*entry, i) || !leaving[i].defined()) continue;
      add_weights(value_of(entry->inputs[i]).identity, fit_gradient(leaving[i], entry->inputs[i]));
    }
  }
  return weights[identity];
}

Tensors Tape::lone_weights(const Coupling& coupling, std::span<const Tensor> gradients, const Readers& readers) const {
  const auto is_used = [&](std::uint64_t output) {
    return output != 0 && (readers.contains(output) || std::ranges::count(results_, output) > 0);
  };
  Tensors sums;
  for (const Entry& call : entries_) {
    const bool is_alone = built_in_name(*call.op) == coupling.scales_alone;
    if (!is_alone && Coupling::of(*call.op) != &coupling) continue;
    const std::size_t scales = is_alone ? 0 : coupling.scales;
    if (scales >= call.outputs.size() || std::ranges::count_if(call.output_identities, is_used) != 1) continue;
    const DeviceScope scope(device_of_call({&call.outputs[scales], 1}));
    const Tensor weights = weights_at(call.output_identities[scales], gradients, readers);
    if (!weights.defined()) continue;
    const auto sum = std::ranges::find_if(sums, [&](const Tensor& other) { return are_alike(other, weights); });
    if (sum == sums.end()) {
      sums.push_back(weights);
    } else {
      *sum = abs(*sum) + abs(weights);
    }
  }
  return sums;
}

void Tape::check_coupling(const Entry& entry, Tensors& arriving, std::span<const Tensor> gradients,
                          Usage& usage) const {
  Readers& readers = usage.readers;
  const Coupling* coupling = Coupling::of(*entry.op);
  if (coupling == nullptr || coupling->scales >= arriving.size()) return;
  const Tensor& own = arriving[coupling->scales];
  const auto other = std::ranges::find_if(arriving, [&](const Tensor& x) { return x.defined() && &x != &own; });
  if (other == arriving.end()) return;
  if (readers.empty()) {
    for (std::size_t at = 0; at < entries_.size(); ++at) {
      for (std::size_t i = 0; i < entries_[at].inputs.size(); ++i) {
        if (entries_[at].needed[i]) readers[value_of(entries_[at].inputs[i]).identity].push_back(at);
      }
    }
  }
  const Tensor scales = primitive::stop_gradient(entry.outputs[coupling->scales]);
  const DeviceScope scope(device_of_call({&scales, 1}));
  const auto check_with = [&](const Tensor& weights) {
    if (!weights.defined() || !are_alike(weights, scales)) return;
    // Where a gradient arrives, the rule can judge for itself.
    const Tensor hidden = own.defined() ? where(own == 0, weights, 0) : weights;
    *other = entry.op->backward().take_blame(
        [&] { return coupling->check(*other, scales, primitive::stop_gradient(hidden), entry.inputs[0]); });
  };
  // The loss may take the scales from another call. The tape cannot tell that two matrices are equal, so any call
  // counts that gives nothing else to the loss.
  if (!usage.lone_weights.contains(coupling))
    usage.lone_weights[coupling] = lone_weights(*coupling, gradients, readers);
  for (const Tensor& weights : usage.lone_weights[coupling]) check_with(weights);
  for (const std::size_t at : readers.at(value_of(entry.inputs[0]).identity)) {
    const Entry& call = entries_[at];
    if (call.op != entry.op || (&call == &entry && !own.defined())) continue;
    check_with(weights_at(call.output_identities[coupling->scales], gradients, readers));
  }
}

}  // namespace onefold
