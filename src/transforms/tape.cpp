#include "transforms/tape.h"

#include <unordered_map>

#include "onefold/ops/arithmetic.h"
#include "transforms/backward.h"
#include "transforms/dispatch.h"

namespace onefold {
std::uint64_t Tape::watch(const Tensor& tensor) {
  if (!tensor.defined() || !is_inexact(tensor.dtype())) return 0;
  std::uint64_t& identity = value_of(tensor).identity;
  if (identity == 0) identity = unique_id();
  watched_.insert(identity);
  return identity;
}

Tensors Tape::run(const Function& function, std::span<const Tensor> primals, const std::vector<bool>& varied) {
  Tensors arguments(primals.begin(), primals.end());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    // A view tells this use of the tensor from the function's other ways to reach it.
    if (varied[i]) arguments[i] = primitive::reshape(arguments[i], arguments[i].shape());
    primals_.push_back(varied[i] ? watch(arguments[i]) : 0);
    if (varied[i]) note_view(primals[i], arguments[i]);
  }
  const TapeScope scope(*this);
  Tensors results = function(arguments);
  std::ranges::for_each(results, check_up_to_date);
  for (const Tensor& result : results) results_.push_back(watches(result) ? value_of(result).identity : 0);
  return results;
}

void Tape::record(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                  std::span<const Tensor> outputs) {
  if (op.primitive == Primitive::stop_gradient) return;
  Entry entry{op.shared_from_this(), attributes, snapshots(inputs)};
  for (const Tensor& input : inputs) entry.needed.push_back(watches(input));
  for (const Tensor& output : outputs) entry.output_identities.push_back(watch(output));
  if (std::ranges::count(entry.output_identities, 0) == std::ssize(outputs)) return;
  entry.outputs = op.primitive || op.rule ? snapshots(outputs) : Tensors(outputs.size());
  entries_.push_back(std::move(entry));
}

Tensors Tape::pull_back(std::span<const Tensor> gradients) const {
  std::unordered_map<std::uint64_t, Tensor> sums;
  const auto accumulate = [&](std::uint64_t identity, const Tensor& gradient) {
    if (identity == 0 || !gradient.defined()) return;
    Tensor& sum = sums[identity];
    sum = sum.defined() ? add(sum, gradient) : gradient;
  };
  const auto take = [&](const Identities& identities) {
    Tensors taken;
    taken.reserve(identities.size());
    for (const std::uint64_t identity : identities) {
      auto sum = sums.extract(identity);
      taken.push_back(sum.empty() ? Tensor() : std::move(sum.mapped()));
    }
    return taken;
  };
  for (std::size_t i = 0; i < results_.size(); ++i) accumulate(results_[i], gradients[i]);
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    const Tensors arriving = take(entry->output_identities);
    if (std::ranges::none_of(arriving, &Tensor::defined)) continue;
    const Tensors leaving = input_gradients(
        *entry->op, {arriving, entry->outputs, entry->inputs, entry->attributes, entry->needed}, entry->time);
    for (std::size_t i = 0; i < leaving.size(); ++i) {
      if (entry->needed[i]) accumulate(value_of(entry->inputs[i]).identity, leaving[i]);
    }
  }
  return take(primals_);
}

}  // namespace onefold
