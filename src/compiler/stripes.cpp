#include "compiler/stripes.h"

#include <functional>
#include <numeric>
#include <unordered_map>

namespace onefold {
namespace {

constexpr std::int64_t least_result_bytes = 256 << 10;  // a smaller one stays in the cache as it is
constexpr std::int64_t least_stripe_bytes = 32 << 10;
// Each stripe of rows packs or reads the other operand again, so that must be small and the rows many.
constexpr std::int64_t most_shared_bytes = 128 << 10;
constexpr std::int64_t least_stripe_rows = 128;
constexpr std::int64_t least_stripes = 4;
constexpr int most_steps_between = 64;  // which keeps the search linear

std::int64_t bytes_of(const Matmul& product, const Operand& x) {
  return x.layout.shape.product() * std::max(size_of(product.dtype), 4);
}

bool is_batch(const Matmul& product) { return leading_axis(product) < product.result.layout.shape.size() - 2; }

std::int64_t leading_extent(const Matmul& product) { return product.result.layout.shape[leading_axis(product)]; }

/// How many stripes suit a group that starts with this product, or 0.
std::int64_t stripe_count(const Matmul& product) {
  const std::int64_t bytes = bytes_of(product, product.result);
  if (bytes < least_result_bytes) return 0;
  const std::int64_t extent = leading_extent(product);
  const std::int64_t least =
      std::max(ceil_div(least_stripe_bytes, bytes / extent), is_batch(product) ? 1 : least_stripe_rows);
  for (std::int64_t length = least; length <= 4 * least && length * least_stripes <= extent; ++length) {
    if (extent % length == 0) return extent / length;
  }
  return 0;
}

/// Sorts the steps from a product on into those that run before a group, in it and after it.
class Gatherer {
 public:
  struct Member {
    int step;
    Cut cut;
  };

  Gatherer(const std::vector<bool>& is_callers, const Matmul& first, std::int64_t count, int next_buffer)
      : is_callers_(is_callers), extent_(leading_extent(first)), count_(count), next_buffer_(next_buffer) {}

  /// Returns whether it joined the group.
  bool add(const Step& step, int number) {
    if (join(step, number, [](const Cut& /*cut*/) { return true; })) return true;
    if (!keeps_its_turn(step) && !conflicts(step, in_group_) && !conflicts(step, in_later_)) {
      earlier.push_back(number);
    } else {
      note_later(step);
    }
    return false;
  }

  /// Puts the step just before the product at the head of the group, if it makes a large operand stripe by stripe.
  void add_producer(const Step& step, int number) {
    if (!std::holds_alternative<Kernel>(step)) return;
    const auto feeds = [&](const Shift& x) { return x.writes && is_in_step(x) && x.bytes >= least_stripe_bytes; };
    const auto suits = [&](const Cut& cut) { return !cut.rest && std::ranges::any_of(cut.shifts, feeds); };
    if (members.front().cut.rest || !join(step, number, suits)) return;
    std::swap(members[0], members[1]);
    saves_traffic = true;
  }

  std::vector<int> earlier;
  std::vector<Member> members;
  bool saves_traffic = false;  ///< A member reads what another writes.

 private:
  using Uses = std::unordered_map<int, Shift>;

  static bool conflicts(const Step& step, const Uses& uses) {
    bool found = false;
    for_each_buffer(step, [&](int buffer, bool writes) {
      const auto use = uses.find(buffer);
      found |= use != uses.end() && (writes || use->second.writes);
    });
    return found;
  }

  /// Steps that may fail, or that write to the caller's memory, stay in order and only ever move later.
  bool keeps_its_turn(const Step& step) const { return has_check(step) || writes_to_any(step, is_callers_); }

  void note_later(const Step& step) {
    for_each_buffer(step, [&](int buffer, bool writes) { in_later_[buffer].writes |= writes; });
  }

  bool is_in_step(const Shift& shift) const {
    const auto use = in_group_.find(shift.buffer);
    return use != in_group_.end() && use->second.is_confined && shift.is_confined && use->second.bytes == shift.bytes;
  }

  /// Whether no stripe would touch what another writes.
  bool is_independent(const Shift& shift) const {
    const auto use = in_group_.find(shift.buffer);
    if (use == in_group_.end()) return !shift.writes || shift.is_confined;
    return (!shift.writes && !use->second.writes) || is_in_step(shift);
  }

  bool join(const Step& step, int number, const std::function<bool(const Cut&)>& suits) {
    const auto* product = std::get_if<Matmul>(&step);
    const auto* kernel = std::get_if<Kernel>(&step);
    const bool has_same_rows = product != nullptr && leading_extent(*product) == extent_;
    bool is_related = has_same_rows;
    for_each_buffer(step, [&](int buffer, bool /*writes*/) { is_related |= in_group_.contains(buffer); });
    if (!is_related || (kernel != nullptr && !kernel->checks.empty())) return false;
    for (Cut& cut : cuts_of(step, count_, next_buffer_)) {
      const bool repeats_much =
          product != nullptr && !cut.rest && !is_batch(*product) && bytes_of(*product, product->b) > most_shared_bytes;
      const bool belongs = (has_same_rows && !cut.rest) ||
                           std::ranges::any_of(cut.shifts, [&](const Shift& x) { return is_in_step(x); });
      if (repeats_much || !belongs || !suits(cut) || keeps_its_turn(cut.first) || conflicts(cut.first, in_later_) ||
          !std::ranges::all_of(cut.shifts, [&](const Shift& x) { return is_independent(x); })) {
        continue;
      }
      for (const Shift& shift : cut.shifts) {
        const bool in_step = is_in_step(shift);
        const auto [use, is_new] = in_group_.try_emplace(shift.buffer, shift);
        if (is_new) continue;
        saves_traffic |= use->second.writes && !shift.writes;
        use->second.is_confined = in_step;
        use->second.writes |= shift.writes;
      }
      if (cut.rest) note_later(*cut.rest);
      next_buffer_ += static_cast<int>(cut.new_buffer_bytes.size());
      members.push_back({number, std::move(cut)});
      return true;
    }
    return false;
  }

  const std::vector<bool>& is_callers_;
  std::int64_t extent_;
  std::int64_t count_;
  int next_buffer_;
  Uses in_group_;
  Uses in_later_;
};

/// Appends the steps from the first member to the last, in their new order.
void append_group(const Fused& fused, Gatherer& gathered, std::int64_t count, Striped& result) {
  std::vector<Step>& steps = result.fused.steps;
  const int first = gathered.members.front().step;
  const int last = gathered.members.back().step;
  std::vector<std::optional<Step>> later(fused.steps.begin() + first, fused.steps.begin() + last + 1);
  for (const int step : gathered.earlier) {
    if (step < last) steps.push_back(*std::exchange(later[step - first], std::nullopt));
  }
  const auto begin = static_cast<int>(steps.size());
  Stripes& group = result.groups.emplace_back(begin, begin + static_cast<int>(gathered.members.size()), count);
  for (auto& [step, cut] : gathered.members) {
    steps.push_back(std::move(cut.first));
    group.shifts.push_back(std::move(cut.shifts));
    later[step - first] = std::move(cut.rest);
    std::ranges::copy(cut.new_buffer_bytes, std::back_inserter(result.fused.buffer_bytes));
  }
  for (std::optional<Step>& step : later) {
    if (step) steps.push_back(*std::move(step));
  }
}

void shrink_local_buffers(Striped& striped, int first_temporary) {
  const auto spans = spans_of(striped.fused, striped.groups);
  striped.is_local.resize(spans.size());
  for (const Stripes& group : striped.groups) {
    for (const std::vector<Shift>& shifts : group.shifts) {
      for (const Shift& shift : shifts) {
        if (shift.buffer < first_temporary || spans[shift.buffer] != std::pair(group.begin, group.end - 1)) continue;
        striped.is_local[shift.buffer] = true;
        striped.fused.buffer_bytes[shift.buffer] = shift.bytes;
      }
    }
  }
}

/// The most that the temporaries hold at once, but for those that `skipped` marks.
double peak_bytes(const Fused& fused, const std::vector<Stripes>& groups, const std::vector<bool>& skipped) {
  const auto spans = spans_of(fused, groups);
  std::vector<double> changes(fused.steps.size() + 1);
  for (std::size_t buffer = 0; buffer < spans.size(); ++buffer) {
    if (spans[buffer].first == absent || (!skipped.empty() && skipped[buffer])) continue;
    changes[spans[buffer].first] += static_cast<double>(fused.buffer_bytes[buffer]);
    changes[spans[buffer].second + 1] -= static_cast<double>(fused.buffer_bytes[buffer]);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

}  // namespace

std::vector<std::pair<int, int>> spans_of(const Fused& fused, std::span<const Stripes> groups) {
  std::vector<std::pair<int, int>> spans(fused.buffer_bytes.size(), {absent, absent});
  auto group = groups.begin();
  for (int step = 0; step < std::ssize(fused.steps); ++step) {
    if (group != groups.end() && step == group->end) ++group;
    const bool is_in_group = group != groups.end() && step >= group->begin;
    for_each_buffer(fused.steps[step], [&](int buffer, bool /*writes*/) {
      if (spans[buffer].first == absent) spans[buffer].first = is_in_group ? group->begin : step;
      spans[buffer].second = is_in_group ? group->end - 1 : step;
    });
  }
  return spans;
}

std::optional<Striped> in_stripes(const Fused& fused, const std::vector<bool>& is_callers) {
  const auto size = static_cast<int>(fused.steps.size());
  Striped result;
  int copied = 0;
  const auto copy_up_to = [&](int end) {
    result.fused.steps.insert(result.fused.steps.end(), fused.steps.begin() + copied, fused.steps.begin() + end);
  };
  for (int first = 0; first < size; ++first) {
    const auto* product = std::get_if<Matmul>(&fused.steps[first]);
    const std::int64_t count = product != nullptr ? stripe_count(*product) : 0;
    if (count == 0) continue;
    if (result.fused.buffer_bytes.empty()) result.fused.buffer_bytes = fused.buffer_bytes;
    Gatherer gatherer(is_callers, *product, count, static_cast<int>(result.fused.buffer_bytes.size()));
    if (!gatherer.add(fused.steps[first], first)) continue;
    if (first > copied) gatherer.add_producer(fused.steps[first - 1], first - 1);
    int last = first;
    for (int step = first + 1; step < size && step <= last + most_steps_between; ++step) {
      if (gatherer.add(fused.steps[step], step)) last = step;
    }
    if (gatherer.saves_traffic) {
      copy_up_to(gatherer.members.front().step);
      append_group(fused, gatherer, count, result);
      copied = last + 1;
    }
    first = last;
  }
  if (result.groups.empty()) return std::nullopt;
  copy_up_to(size);
  shrink_local_buffers(result, static_cast<int>(is_callers.size()));
  // A step that moves keeps its buffers for longer, which could undo the point of a computation in blocks.
  constexpr double most_growth = 1.25;
  if (peak_bytes(result.fused, result.groups, result.is_local) > most_growth * peak_bytes(fused, {}, {}))
    return std::nullopt;
  return result;
}

}  // namespace onefold
