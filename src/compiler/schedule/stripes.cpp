#include "compiler/schedule/stripes.h"

#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include "compiler/ir/loop.h"
#include "compiler/schedule/strip_mining.h"
#include "compiler/tuning.h"

namespace onefold {
namespace {

// Each stripe of rows packs or reads the other operand again, so the rows must be many.
constexpr std::int64_t least_stripe_rows = 128;
constexpr std::int64_t least_stripes = 4;
constexpr int most_steps_between = 64;  // which keeps the search linear

/// The bytes of the operands that every stripe would have to read and pack again.
std::int64_t shared_bytes(const StripMined& mined) {
  std::int64_t bytes = 0;
  for (const Kernel& loader : std::get<Contraction>(mined.first_stripe).loaders) {
    const auto access = std::ranges::find(mined.accesses, main_access(loader).buffer, &StripeAccess::buffer);
    if (access != mined.accesses.end() && access->stride == 0) bytes += access->end * size_of(access->dtype);
  }
  return bytes;
}

/// The length of the axis that stripes would cut, and how many suit a group that starts with this product.
struct Cut {
  std::int64_t extent = 0;
  std::int64_t count = 0;
};

Cut cut_for(Contraction product) {
  coalesce(product);
  const int axis = leading_axis(product);
  if (axis == absent) return {};
  const Dims& extents = product.extents();
  const bool is_batch = varies_along(product.loaders[0], axis) && varies_along(product.loaders[1], axis);
  const Kernel& shared = product.loaders[varies_along(product.loaders[0], axis) ? 1 : 0];
  std::int64_t bytes = size_of(product.sum_dtype());  // for one step along the axis
  std::int64_t rows = 1;
  for (int other = 0; other < extents.size(); ++other) {
    if (other == axis || product.is_summed(other)) continue;
    bytes *= extents[other];
    rows *= varies_along(shared, other) ? 1 : extents[other];
  }
  const std::int64_t extent = extents[axis];
  const std::int64_t least =
      std::max(ceil_div(tuning().least_stripe_bytes, bytes), is_batch ? 1 : ceil_div(least_stripe_rows, rows));
  const bool is_large = bytes * extent >= tuning().least_bytes_to_stripe;
  for (std::int64_t length = least; is_large && length <= 4 * least && length * least_stripes <= extent; ++length) {
    if (extent % length == 0 && length * bytes <= tuning().most_stripe_bytes) return {extent, extent / length};
  }
  return {extent, 0};
}

/// Sorts the steps from a product on into those that run before a group, in it and after it.
class GroupBuilder {
 public:
  struct Member {
    int step;
    StripMined mined;
  };

  GroupBuilder(std::span<const BufferFacts> facts, const Cut& cut, int next_buffer)
      : facts_(facts), extent_(cut.extent), count_(cut.count), next_buffer_(next_buffer) {}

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
      return x.writes && matches_group(x) && x.stride * size_of(x.dtype) >= tuning().least_stripe_bytes;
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

  /// Whether no stripe would touch what another writes, and the buffer moves in just one way.
  bool is_independent(const StripeAccess& access) const {
    const auto use = in_group_.find(access.buffer);
    if (use == in_group_.end()) return !access.writes || access.is_confined;
    return (!access.writes && !use->second.writes && use->second.stride == access.stride) || matches_group(access);
  }

  bool join(const Step& step, int number, const std::function<bool(const StripMined&)>& suits) {
    const auto* product = std::get_if<Contraction>(&step);
    const auto* kernel = std::get_if<Kernel>(&step);
    const bool has_same_rows = product != nullptr && cut_for(*product).extent == extent_;
    bool is_related = has_same_rows;
    for_each_buffer(step, [&](int buffer, bool /*writes*/) { is_related |= in_group_.contains(buffer); });
    if (!is_related || (kernel != nullptr && !kernel->checks.empty())) return false;
    for (StripMined& mined : strip_mine(step, count_, next_buffer_)) {
      const bool repeats_much = product != nullptr && shared_bytes(mined) > tuning().most_bytes_shared_by_stripes;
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

/// Steps that run one stripe at a time. Each describes its first.
struct Group {
  std::size_t place;  ///< Of the step that stands for it.
  std::int64_t count;
  std::vector<StripMined> members;
};

/// Appends the steps from the first member to the last, in their new order, with an empty kernel for the group.
Group append_group(const StepList& list, GroupBuilder& builder, std::int64_t count, StepList& result) {
  std::vector<Step>& steps = result.steps;
  const int first = builder.members.front().step;
  const int last = builder.members.back().step;
  std::vector<std::optional<Step>> later(list.steps.begin() + first, list.steps.begin() + last + 1);
  for (const int step : builder.earlier) {
    if (step < last) steps.push_back(*std::exchange(later[step - first], std::nullopt));
  }
  Group group{steps.size(), count};
  steps.emplace_back();
  for (auto& [step, mined] : builder.members) {
    later[step - first] = std::move(mined.combine);
    for (const std::int64_t bytes : mined.new_buffer_bytes) result.buffers.push_back({bytes, false});
    group.members.push_back(std::move(mined));
  }
  for (std::optional<Step>& step : later) {
    if (step) steps.push_back(*std::move(step));
  }
  return group;
}

/// A buffer that no other step uses becomes a temporary of the body, and holds a single stripe.
Loop loop_of(Group group, const std::function<bool(int)>& is_used_elsewhere) {
  std::map<int, StripeAccess> uses;
  for (const StripMined& member : group.members) {
    for (const StripeAccess& access : member.accesses) {
      StripeAccess& use = uses.try_emplace(access.buffer, access).first->second;
      use.writes |= access.writes;
      use.end = std::max(use.end, access.end);
    }
  }
  TileLoop form{.tiling = {{group.count}, {1}}, .bodies = {{{{1}}, group.count, nullptr}}};
  Loop loop{.filling = std::make_shared<const StepList>()};
  std::vector<StripeAccess> locals;
  for (const auto& [buffer, use] : uses) {
    if (use.writes && !is_used_elsewhere(buffer)) {
      locals.push_back(use);
      continue;
    }
    const Layout layout{{use.stride == 0 ? 1 : group.count, std::max<std::int64_t>(use.end, 1)}, {use.stride, 1}};
    (use.writes ? loop.results : loop.operands).push_back({.dtype = use.dtype, .layout = layout, .buffer = buffer});
    (use.writes ? form.result_axes : form.operand_axes).push_back({use.stride == 0 ? untiled : 0, untiled});
  }
  form.is_carried.resize(loop.results.size());
  loop.fills.resize(loop.results.size());

  LoopBody body{.spare_bytes = std::vector<std::int64_t>(loop.results.size())};
  std::vector<Buffer>& buffers = body.work.buffers;
  std::map<int, int> numbers;
  for (const std::vector<Argument>* arguments : {&loop.operands, &loop.results, &loop.results}) {
    for (const Argument& x : *arguments) {
      numbers[x.buffer] = static_cast<int>(buffers.size());
      buffers.emplace_back();
    }
  }
  for (const StripeAccess& local : locals) {
    numbers[local.buffer] = static_cast<int>(buffers.size());
    buffers.push_back({.bytes = local.stride * size_of(local.dtype)});
  }
  const auto renumber = [&](Kernel* kernel) {
    for (Access& access : kernel->accesses)
      access.buffer = access.buffer < 0 ? access.buffer : numbers.at(access.buffer);
  };
  for (StripMined& member : group.members) {
    Step& step = body.work.steps.emplace_back(std::move(member.first_stripe));
    auto* kernel = std::get_if<Kernel>(&step);
    kernel != nullptr ? renumber(kernel) : void(std::ranges::for_each(std::get<Contraction>(step).kernels(), renumber));
  }
  loop.form = std::make_shared<const TileLoop>(std::move(form));
  loop.bodies = {std::make_shared<const LoopBody>(std::move(body))};
  return loop;
}

void make_loops(StepList& list, std::vector<Group> groups, int first_temporary) {
  std::vector<std::set<std::size_t>> users(list.buffers.size());
  for (std::size_t step = 0; step < list.steps.size(); ++step)
    for_each_buffer(list.steps[step], [&](int buffer, bool /*writes*/) { users[buffer].insert(step); });
  for (const Group& group : groups) {
    for (const StripMined& member : group.members) {
      for (const StripeAccess& access : member.accesses) users[access.buffer].insert(group.place);
    }
  }
  for (Group& group : groups) {
    Step& step = list.steps[group.place];
    step = loop_of(std::move(group), [&](int buffer) { return buffer < first_temporary || users[buffer].size() > 1; });
  }
}

/// The most that the temporaries hold at once.
double peak_bytes(const StepList& list) {
  const auto ranges = live_ranges(list);
  std::vector<double> changes(list.steps.size() + 1);
  for (std::size_t buffer = 0; buffer < ranges.size(); ++buffer) {
    if (ranges[buffer].first == absent) continue;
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
  std::vector<Group> groups;
  int copied = 0;
  const auto copy_up_to = [&](int end) {
    result.steps.insert(result.steps.end(), list.steps.begin() + copied, list.steps.begin() + end);
  };
  for (int first = 0; first < size; ++first) {
    const auto* product = std::get_if<Contraction>(&list.steps[first]);
    const Cut cut = product != nullptr ? cut_for(*product) : Cut{};
    if (cut.count == 0) continue;
    if (result.buffers.empty()) result.buffers = list.buffers;
    GroupBuilder builder(facts, cut, result.buffer_count());
    if (!builder.add(list.steps[first], first)) continue;
    if (first > copied) builder.add_producer(list.steps[first - 1], first - 1);
    int last = first;
    for (int step = first + 1; step < size && step <= last + most_steps_between; ++step) {
      if (builder.add(list.steps[step], step)) last = step;
    }
    if (builder.saves_traffic) {
      copy_up_to(builder.members.front().step);
      groups.push_back(append_group(list, builder, cut.count, result));
      copied = last + 1;
    }
    first = last;
  }
  if (groups.empty()) return;
  copy_up_to(size);
  make_loops(result, std::move(groups), static_cast<int>(facts.size()));
  // A step that moves keeps its buffers for longer, which could undo the point of a computation in blocks.
  constexpr double most_growth = 1.25;
  if (peak_bytes(result) <= most_growth * peak_bytes(list)) list = std::move(result);
}

}  // namespace onefold
