#include "compiler/schedule/stripes.h"

#include <functional>
#include <numeric>
#include <unordered_map>

#include "compiler/schedule/strip_mining.h"
#include "compiler/tuning.h"

namespace onefold {
namespace {

// Each stripe of rows packs or reads the other operand again, so the rows must be many.
constexpr std::int64_t least_stripe_rows = 128;
constexpr std::int64_t least_stripes = 4;
constexpr int most_steps_between = 64;  // which keeps the search linear

std::int64_t bytes_of(const Matmul& product, const Operand& x) {
  return x.layout.shape.product() * size_of(product.result_dtype());
}

bool is_batch(const Matmul& product) { return leading_axis(product) < product.result.layout.shape.size() - 2; }

std::int64_t leading_extent(const Matmul& product) { return product.result.layout.shape[leading_axis(product)]; }

/// How many stripes suit a group that starts with this product, or 0.
std::int64_t stripe_count(const Matmul& product) {
  const std::int64_t bytes = bytes_of(product, product.result);
  if (bytes < tuning().least_bytes_to_stripe) return 0;
  const std::int64_t extent = leading_extent(product);
  const std::int64_t least =
      std::max(ceil_div(tuning().least_stripe_bytes, bytes / extent), is_batch(product) ? 1 : least_stripe_rows);
  for (std::int64_t length = least; length <= 4 * least && length * least_stripes <= extent; ++length) {
    if (extent % length == 0) return extent / length;
  }
  return 0;
}

/// Sorts the steps from a product on into those that run before a group, in it and after it.
class GroupBuilder {
 public:
  struct Member {
    int step;
    StripMined mined;
  };

  GroupBuilder(std::span<const BufferFacts> facts, const Matmul& first, std::int64_t count, int next_buffer)
      : facts_(facts), extent_(leading_extent(first)), count_(count), next_buffer_(next_buffer) {}

  /// Returns whether it joined the group.
  bool add(const Step& step, int number) {
    if (join(step, number, [](const StripMined& /*mined*/) { return true; })) return true;
    if (!has_side_effects(step) && !conflicts(step, in_group_) && !conflicts(step, in_later_)) {
      earlier.push_back(number);
    } else {
      note_later(step);
    }
    return false;
  }

  /// Puts the step just before the product at the head of the group, if it makes a large operand stripe by stripe.
  void add_producer(const Step& step, int number) {
    if (!std::holds_alternative<Kernel>(step)) return;
    const auto feeds = [&](const StripeAccess& x) {
      return x.writes && matches_group(x) && x.stride >= tuning().least_stripe_bytes;
    };
    const auto suits = [&](const StripMined& mined) {
      return !mined.combine && std::ranges::any_of(mined.accesses, feeds);
    };
    if (members.front().mined.combine || !join(step, number, suits)) return;
    std::swap(members[0], members[1]);
    saves_traffic = true;
  }

  std::vector<int> earlier;
  std::vector<Member> members;
  bool saves_traffic = false;  ///< A member reads what another writes.

 private:
  using Uses = std::unordered_map<int, StripeAccess>;

  static bool conflicts(const Step& step, const Uses& uses) {
    bool found = false;
    for_each_buffer(step, [&](int buffer, bool writes) {
      const auto use = uses.find(buffer);
      found |= use != uses.end() && (writes || use->second.writes);
    });
    return found;
  }

  /// Steps that may fail, or that write to the caller's memory, stay in order and only ever move later.
  bool has_side_effects(const Step& step) const { return has_check(step) || writes_to_caller(step, facts_); }

  void note_later(const Step& step) {
    for_each_buffer(step, [&](int buffer, bool writes) { in_later_[buffer].writes |= writes; });
  }

  bool matches_group(const StripeAccess& access) const {
    const auto use = in_group_.find(access.buffer);
    return use != in_group_.end() && use->second.is_confined && access.is_confined &&
           use->second.stride == access.stride;
  }

  /// Whether no stripe would touch what another writes.
  bool is_independent(const StripeAccess& access) const {
    const auto use = in_group_.find(access.buffer);
    if (use == in_group_.end()) return !access.writes || access.is_confined;
    return (!access.writes && !use->second.writes) || matches_group(access);
  }

  bool join(const Step& step, int number, const std::function<bool(const StripMined&)>& suits) {
    const auto* product = std::get_if<Matmul>(&step);
    const auto* kernel = std::get_if<Kernel>(&step);
    const bool has_same_rows = product != nullptr && leading_extent(*product) == extent_;
    bool is_related = has_same_rows;
    for_each_buffer(step, [&](int buffer, bool /*writes*/) { is_related |= in_group_.contains(buffer); });
    if (!is_related || (kernel != nullptr && !kernel->checks.empty())) return false;
    for (StripMined& mined : strip_mine(step, count_, next_buffer_)) {
      const bool repeats_much = product != nullptr && !mined.combine && !is_batch(*product) &&
                                bytes_of(*product, product->b) > tuning().most_bytes_shared_by_stripes;
      const bool belongs = (has_same_rows && !mined.combine) ||
                           std::ranges::any_of(mined.accesses, [&](const StripeAccess& x) { return matches_group(x); });
      if (repeats_much || !belongs || !suits(mined) || has_side_effects(mined.first_stripe) ||
          conflicts(mined.first_stripe, in_later_) ||
          !std::ranges::all_of(mined.accesses, [&](const StripeAccess& x) { return is_independent(x); })) {
        continue;
      }
      for (const StripeAccess& access : mined.accesses) {
        const bool matches = matches_group(access);
        const auto [use, is_new] = in_group_.try_emplace(access.buffer, access);
        if (is_new) continue;
        saves_traffic |= use->second.writes && !access.writes;
        use->second.is_confined = matches;
        use->second.writes |= access.writes;
      }
      if (mined.combine) note_later(*mined.combine);
      next_buffer_ += static_cast<int>(mined.new_buffer_bytes.size());
      members.push_back({number, std::move(mined)});
      return true;
    }
    return false;
  }

  std::span<const BufferFacts> facts_;
  std::int64_t extent_;
  std::int64_t count_;
  int next_buffer_;
  Uses in_group_;
  Uses in_later_;
};

/// Appends the steps from the first member to the last, in their new order.
void append_group(const StepList& list, GroupBuilder& builder, std::int64_t count, StepList& result) {
  std::vector<Step>& steps = result.steps;
  const int first = builder.members.front().step;
  const int last = builder.members.back().step;
  std::vector<std::optional<Step>> later(list.steps.begin() + first, list.steps.begin() + last + 1);
  for (const int step : builder.earlier) {
    if (step < last) steps.push_back(*std::exchange(later[step - first], std::nullopt));
  }
  const auto begin = static_cast<int>(steps.size());
  Stripes& group = result.groups.emplace_back(begin, begin + static_cast<int>(builder.members.size()), count);
  for (auto& [step, mined] : builder.members) {
    steps.push_back(std::move(mined.first_stripe));
    group.accesses.push_back(std::move(mined.accesses));
    later[step - first] = std::move(mined.combine);
    for (const std::int64_t bytes : mined.new_buffer_bytes) result.buffers.push_back({bytes, false});
  }
  for (std::optional<Step>& step : later) {
    if (step) steps.push_back(*std::move(step));
  }
}

void shrink_local_buffers(StepList& striped, int first_temporary) {
  const auto ranges = live_ranges(striped);
  for (const Stripes& group : striped.groups) {
    for (const std::vector<StripeAccess>& accesses : group.accesses) {
      for (const StripeAccess& access : accesses) {
        if (access.buffer < first_temporary || ranges[access.buffer] != std::pair(group.begin, group.end - 1)) continue;
        striped.buffers[access.buffer].is_local = true;
        striped.buffers[access.buffer].bytes = access.stride;
      }
    }
  }
}

/// The most that the temporaries hold at once, but for the local ones.
double peak_bytes(const StepList& list) {
  const auto ranges = live_ranges(list);
  std::vector<double> changes(list.steps.size() + 1);
  for (std::size_t buffer = 0; buffer < ranges.size(); ++buffer) {
    if (ranges[buffer].first == absent || list.buffers[buffer].is_local) continue;
    changes[ranges[buffer].first] += static_cast<double>(list.buffers[buffer].bytes);
    changes[ranges[buffer].second + 1] -= static_cast<double>(list.buffers[buffer].bytes);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

}  // namespace

void group_in_stripes(StepList& list, std::span<const BufferFacts> facts) {
  const auto size = static_cast<int>(list.steps.size());
  StepList result;
  int copied = 0;
  const auto copy_up_to = [&](int end) {
    result.steps.insert(result.steps.end(), list.steps.begin() + copied, list.steps.begin() + end);
  };
  for (int first = 0; first < size; ++first) {
    const auto* product = std::get_if<Matmul>(&list.steps[first]);
    const std::int64_t count = product != nullptr ? stripe_count(*product) : 0;
    if (count == 0) continue;
    if (result.buffers.empty()) result.buffers = list.buffers;
    GroupBuilder builder(facts, *product, count, result.buffer_count());
    if (!builder.add(list.steps[first], first)) continue;
    if (first > copied) builder.add_producer(list.steps[first - 1], first - 1);
    int last = first;
    for (int step = first + 1; step < size && step <= last + most_steps_between; ++step) {
      if (builder.add(list.steps[step], step)) last = step;
    }
    if (builder.saves_traffic) {
      copy_up_to(builder.members.front().step);
      append_group(list, builder, count, result);
      copied = last + 1;
    }
    first = last;
  }
  if (result.groups.empty()) return;
  copy_up_to(size);
  shrink_local_buffers(result, static_cast<int>(facts.size()));
  // A step that moves keeps its buffers for longer, which could undo the point of a computation in blocks.
  constexpr double most_growth = 1.25;
  if (peak_bytes(result) <= most_growth * peak_bytes(list)) list = std::move(result);
}

}  // namespace onefold
