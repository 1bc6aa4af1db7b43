#include "transforms/tape.h"

#include "onefold/profile.h"
#include "transforms/backward.h"
#include "transforms/dispatch.h"
#include "transforms/in_place.h"
#include "transforms/reads.h"
#include "transforms/running_tapes.h"

namespace onefold {
namespace {

void drop_memory(const Tensor& snapshot) {
  value_of(snapshot).storage = nullptr;
  value_of(snapshot).data = nullptr;
}

bool has_memory(const Tensor& x) { return x.defined() && value_of(x).storage != nullptr; }

/// Whether it is worth finding out if a gradient reads it. A vendor's routine may want even an unread one as it was.
bool is_large(const Tensor& x) { return x.size() * size_of(x.dtype()) >= 1 << 20 && is_shareable(x); }

/// For an argument of a backward composite that does not read it: one element, in the shape of `x`.
Tensor placeholder_for(const Tensor& x) {
  Tensor placeholder = allocate_tensor({x.dtype()}, Dims::filled(x.ndim(), 0), x.device());
  value_of(placeholder).type = value_of(x).type;
  value_of(placeholder).identity = value_of(x).identity;
  return placeholder;
}

}  // namespace

Tape::Tape(std::shared_ptr<const Tape> earlier)
    : earlier_(std::move(earlier)),
      watched_(earlier_->watched_),
      entries_(earlier_->entries_),
      primals_(earlier_->primals_) {}

std::uint64_t Tape::watch(const Tensor& tensor) {
  if (!tensor.defined() || !is_inexact(tensor.dtype())) return 0;
  std::uint64_t& identity = value_of(tensor).identity;
  if (identity == 0) identity = unique_id();
  const std::unique_lock lock = RunningTape::lock_for_watching();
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
  const RunningTape running(*this);
  Tensors results = function(arguments);
  std::ranges::for_each(results, check_up_to_date);
  for (const Tensor& result : results) results_.push_back(watches(result) ? value_of(result).identity : 0);
  return results;
}

std::int64_t Tape::holds_on(const Tensor& tensor) const {
  const std::shared_ptr<Storage>& memory = value_of(tensor).storage;
  if (memory.use_count() <= 1) return 0;
  const auto shares = [&](const Tensor& x) { return x.defined() && value_of(x).storage == memory; };
  std::int64_t count = 0;
  for (const Entry& entry : entries_)
    count += std::ranges::count_if(entry.inputs, shares) + std::ranges::count_if(entry.outputs, shares);
  return count;
}

void Tape::record(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                  std::span<const Tensor> outputs, std::shared_ptr<const CallSite> site) {
  if (op.primitive == Primitive::stop_gradient) return;
  Entry entry{op.shared_from_this(), attributes, snapshots(inputs)};
  entry.site = std::move(site);
  // A trace cannot write to what it captures. By the same handle, the gradient's work merges with the call's.
  for (std::size_t i = 0; open_traces() > 0 && i < inputs.size(); ++i) {
    if (inputs[i].defined() && !inputs[i].is_traced()) entry.inputs[i] = inputs[i];
  }
  for (const Tensor& input : inputs) entry.needed.push_back(watches(input));
  for (const Tensor& output : outputs) entry.output_identities.push_back(watch(output));
  if (std::ranges::count(entry.output_identities, 0) == std::ssize(outputs)) return;
  entry.outputs = may_read_outputs(op, attributes) ? snapshots(outputs) : Tensors(outputs.size());
  if (open_traces() == 0) entry.keep_inputs(outputs);
  entries_.push_back(std::move(entry));
}

void Tape::Entry::keep_inputs(std::span<const Tensor> results) {
  std::vector<bool> is_read;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = inputs[i];
    if (!input.defined()) continue;
    if (!may_read_input(*op, attributes, i)) {
      drop_memory(input);
    } else if (is_in_draft(input) || is_large(input)) {
      if (is_read.empty()) is_read = inputs_read_by_any_gradient(*op, call(results));
      if (!is_read[i]) input = placeholder_for(input);
      if (is_in_draft(input)) input = kept_from_draft(input);
    }
    if (const Tensor seal = seal_of(input); seal.defined()) {
      seals.resize(i);
      seals.push_back(seal);
    }
  }
}

void Tape::Entry::check_unchanged(const Backward& call, Audit& audit) const {
  std::vector<bool> is_read;
  for (std::size_t i = 0; i < inputs.size() + outputs.size(); ++i) {
    const Tensor& x = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
    if (!has_memory(x)) continue;
    const bool has_changed = i < seals.size() && seals[i].defined()
                                 ? audit.is_broken(seals[i], x)
                                 : WriteLog::any_written_since(time, {&x, 1}) || audit.has_changed_on_loan(x);
    if (!has_changed) continue;
    if (is_read.empty()) is_read = tensors_read(*op, call);
    if (is_read[i]) fail_as_written(*op);
  }
}

/// A slice and an overwrite touch only their region of a sum, so a loop over rows takes linear time.
bool Tape::Entry::try_pull_back_region(Sums& sums) const {
  if (op->primitive != Primitive::slice && op->primitive != Primitive::overwrite) return false;
  const auto list = [&](int index) { return dims_in(attributes, index, inputs[0].ndim()); };
  const auto sum_for = [&](int input) -> GradientSum& { return sums[value_of(inputs[input]).identity]; };
  auto arriving = sums.extract(output_identities[0]);
  if (arriving.empty()) return true;
  GradientSum& sum = arriving.mapped();
  if (op->primitive == Primitive::slice) {
    const Tensor gradient = std::move(sum).take();
    if (!sum_for(0).try_add({list(0), list(1), list(2)}, gradient)) {
      sum_for(0).add(input_gradients(*op, call({&gradient, 1}), time)[0]);
    }
    return true;
  }
  const Region region{list(0), list(1), inputs[1].shape()};
  if (needed[1]) sum_for(1).add(sum.copy_of(region));
  if (needed[0]) {
    sum.clear(region);
    sum_for(0).add(std::move(sum));
  }
  return true;
}

Tensors Tape::pull_back(std::span<const Tensor> gradients) const {
  Usage usage;
  Sums sums;
  Audit audit;
  for (const Entry& entry : entries_) {
    for (std::size_t i = 0; i < entry.seals.size(); ++i) audit.announce(entry.seals[i], entry.inputs[i]);
  }
  const auto accumulate = [&](std::uint64_t identity, const Tensor& gradient) {
    if (identity != 0 && gradient.defined()) sums[identity].add(gradient);
  };
  const auto take = [&](const Identities& identities) {
    Tensors taken;
    taken.reserve(identities.size());
    for (const std::uint64_t identity : identities) {
      auto sum = sums.extract(identity);
      taken.push_back(sum.empty() ? Tensor() : std::move(sum.mapped()).take());
    }
    return taken;
  };
  for (std::size_t i = 0; i < results_.size(); ++i) accumulate(results_[i], gradients[i]);
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    const SourceLineScope at(entry->site);
    if (entry->try_pull_back_region(sums)) continue;
    Tensors arriving = take(entry->output_identities);
    if (std::ranges::none_of(arriving, &Tensor::defined)) continue;
    if (arriving.size() > 1) check_coupling(*entry, arriving, gradients, usage);
    const Backward call = entry->call(arriving);
    entry->check_unchanged(call, audit);
    const Tensors leaving = input_gradients(*entry->op, call, entry->time);
    for (std::size_t i = 0; i < leaving.size(); ++i) {
      if (entry->needed[i]) accumulate(value_of(entry->inputs[i]).identity, leaving[i]);
    }
  }
  return take(primals_);
}

}  // namespace onefold
