#include "compiler/contract/layouts.h"

#include <cstdlib>
#include <deque>
#include <map>
#include <set>

#include "compiler/contract/reindexing.h"
#include "compiler/tuning.h"

namespace onefold {
namespace {

constexpr std::int64_t least_channels = 8;
constexpr std::int64_t least_long_row = 24;
constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t agreement_needed = 3;  // elements that agree, for each that would have to be transposed

/// A buffer that is [outer, channels, pixels] in row-major order, and is wanted as [outer, pixels, channels].
struct Wish {
  int buffer;
  std::int64_t pixels;
  std::int64_t channels;
  bool is_needed = false;  ///< A depthwise convolution has nothing else to fill its vectors with.
};

/// Of the axes that `holds`, the one along which the access takes the longest steps, or `absent`.
template <class Predicate>
int outermost(const Access& access, const Predicate& holds) {
  int found = absent;
  for (int axis = 0; axis < access.strides.size(); ++axis) {
    if (access.strides[axis] > 0 && holds(axis) && (found == absent || access.strides[axis] > access.strides[found]))
      found = axis;
  }
  return found;
}

/// Whether a depthwise convolution is faster along the rows of its planes than after a transposition.
bool has_long_rows(const Access& image, const Dims& extents, const Contraction& contraction) {
  bool is_long = false;
  int tap_axes = 0;
  for (int axis = 0; axis < extents.size(); ++axis) {
    is_long |= !contraction.is_summed(axis) && image.strides[axis] == 1 && extents[axis] >= least_long_row;
    tap_axes += contraction.is_summed(axis) ? 1 : 0;
  }
  return is_long && tap_axes > 1;  // only the taps of another axis can share their loads
}

class LayoutChooser {
 public:
  LayoutChooser(StepList& list, const Dag& graph)
      : list_(list), graph_(graph), users_(list.buffers.size()), is_settled_(list.buffers.size()) {
    for (int step = 0; step < std::ssize(list.steps); ++step) {
      for_each_buffer(list.steps[step], [&](int buffer, bool /*writes*/) {
        if (users_[buffer].empty() || users_[buffer].back() != step) users_[buffer].push_back(step);
      });
    }
  }

  void choose() {
    for (const Step& step : list_.steps) {
      if (const auto* contraction = std::get_if<Contraction>(&step)) wish_for_convolution(*contraction);
    }
    std::ranges::stable_partition(wishes_, &Wish::is_needed);
    for (const Step& step : list_.steps) {
      if (const auto* kernel = std::get_if<Kernel>(&step)) wish_to_match_caller(*kernel);
    }
    for (; !wishes_.empty(); wishes_.pop_front()) {
      const Wish wish = wishes_.front();
      if (is_changed(wish.buffer) || (is_settled_[wish.buffer] && !wish.is_needed)) continue;
      if (!grant(wish, true) && wish.is_needed) grant(wish, false);
    }
  }

 private:
  /// The changes that one wish leads to, before they are agreed.
  struct Proposal {
    std::map<int, Step> steps;
    std::map<int, std::int64_t> pitches;  ///< By buffer: the elements from one pixel to the next.
    std::vector<Wish> granted;
    std::int64_t agreeing = 0;
    std::int64_t crossing = 0;
  };

  bool is_changed(int buffer) const { return changed_.contains(buffer); }

  const ValueType* type_of(int buffer) const {
    const int node = list_.buffers[buffer].node;
    return node == absent ? nullptr : &graph_.nodes[node].type;
  }

  /// That `extent` places of the access, `stride` apart, lie side by side.
  std::optional<Wish> wish_for(int buffer, std::int64_t stride, std::int64_t extent) const {
    const ValueType* type = type_of(buffer);
    if (type == nullptr || stride <= 1) return std::nullopt;
    // A part of a concat or a slice covers only some of the channels.
    std::int64_t reach = 1;
    for (int axis = type->shape.size() - 1; axis >= 0 && reach < stride * extent; --axis) reach *= type->shape[axis];
    if (reach % stride != 0 || reach / stride < least_channels) return std::nullopt;
    return Wish{buffer, stride, reach / stride};
  }

  void add_wish(const Access& access, const Dims& extents, int axis, bool is_needed = false) {
    if (axis == absent || is_changed(access.buffer)) return;
    if (std::optional<Wish> wish = wish_for(access.buffer, access.strides[axis], extents[axis])) {
      wish->is_needed = is_needed;
      wishes_.push_back(*wish);
    }
  }

  void wish_for_convolution(const Contraction& contraction) {
    const Dims& extents = contraction.extents();
    const Access& result = *plain_access(contraction.epilogue);
    for (int side = 0; side < 2; ++side) {
      const Access& image = *plain_access(contraction.loaders[side]);
      const Access& other = *plain_access(contraction.loaders[1 - side]);
      if (!has_windows(image, extents)) continue;
      const auto is_kept = [&](int axis) { return !contraction.is_summed(axis); };
      const int groups = outermost(image, [&](int axis) { return is_kept(axis) && other.strides[axis] != 0; });
      const int made = outermost(other, [&](int axis) { return image.strides[axis] == 0; });
      // The gradient of a kernel sums over the pixels, where a convolution sums over the taps, which are fewer.
      std::array<std::int64_t, 2> overlapping{1, 1};
      for (int axis = 0; axis < extents.size(); ++axis)
        overlapping[is_kept(axis) ? 1 : 0] *= overlaps_along(image, extents, axis) ? extents[axis] : 1;
      const bool is_gradient = overlapping[0] > overlapping[1];
      const Access& other_image = is_gradient ? other : result;
      if (groups != absent && (made == absent || extents[made] < least_channels)) {
        add_wish(image, extents, groups, is_gradient || !has_long_rows(image, extents, contraction));
        add_wish(other_image, extents, groups);
        continue;
      }
      const int channels = outermost(image, [&](int axis) {
        return axis != groups && is_kept(axis) == is_gradient && !overlaps_along(image, extents, axis);
      });
      // The channels of all the groups go together.
      Dims widths = extents;
      for (const int axis : {channels, made}) {
        if (groups != absent && axis != absent) widths[axis] *= extents[groups];
      }
      add_wish(image, widths, channels);
      add_wish(other_image, widths, made);
    }
  }

  /// The temporaries of a kernel had best lie as its large inputs and outputs do.
  void wish_to_match_caller(const Kernel& kernel) {
    for (const Access& fixed : kernel.accesses) {
      if (fixed.buffer < 0 || list_.buffers[fixed.buffer].bytes > 0 || fixed.strides.contains(0)) continue;
      const auto lanes = static_cast<int>(std::ranges::find(fixed.strides, 1) - fixed.strides.begin());
      for (const Access& other : kernel.accesses) {
        if (lanes < fixed.strides.size() && other.buffer >= 0 && !other.strides.contains(0))
          add_wish(other, kernel.extents, lanes);
      }
    }
  }

  /// A pointwise convolution is a plain product, which hands the layout on from one image to the other.
  void wish_across(const Contraction& contraction, int buffer) {
    const Dims& extents = contraction.extents();
    const Access& result = *plain_access(contraction.epilogue);
    for (int side = 0; side < 2; ++side) {
      const Access& image = *plain_access(contraction.loaders[side]);
      const Access& weight = *plain_access(contraction.loaders[1 - side]);
      for (int axis = 0; axis < extents.size() && !has_windows(image, extents); ++axis) {
        if (image.buffer == buffer && image.strides[axis] == 1 && contraction.is_summed(axis))
          add_wish(result, extents, outermost(weight, [&](int i) { return image.strides[i] == 0; }));
        if (result.buffer == buffer && result.strides[axis] == 1 && image.strides[axis] == 0)
          add_wish(image, extents, outermost(image, [&](int i) { return contraction.is_summed(i); }));
      }
    }
  }

  /// The pixels of one window would crowd into a few sets of the cache if they were a large power of two apart.
  std::int64_t pitch_for(const Wish& wish) const {
    const int size = size_of(type_of(wish.buffer)->dtype);
    const auto reads_windows = [&](int step) {
      const auto* contraction = std::get_if<Contraction>(&list_.steps[step]);
      return contraction != nullptr && std::ranges::any_of(contraction->loaders, [&](const Kernel& loader) {
               return plain_access(loader)->buffer == wish.buffer && has_windows(*plain_access(loader), loader.extents);
             });
    };
    const bool crowds = wish.channels * size % tuning().most_stride_in_place == 0 &&
                        std::ranges::any_of(users_[wish.buffer], reads_windows);
    return wish.channels + (crowds ? line_bytes / size : 0);
  }

  bool propose(const Wish& wish, Proposal& proposal) const {
    const std::int64_t pitch = pitch_for(wish);
    const std::int64_t outer = type_of(wish.buffer)->shape.product() / wish.channels / wish.pixels;
    const Layout layout{{outer, wish.channels, wish.pixels}, {wish.pixels * pitch, 1, pitch}};
    std::map<int, Step> steps;
    for (const int user : users_[wish.buffer]) {
      const auto proposed = proposal.steps.find(user);
      Step& step = steps[user] = proposed != proposal.steps.end() ? proposed->second : list_.steps[user];
      if (!move_buffer(step, wish.buffer, {wish.buffer, layout})) return false;
    }
    for (auto& [user, step] : steps) proposal.steps[user] = std::move(step);
    proposal.pitches[wish.buffer] = pitch;
    proposal.granted.push_back(wish);
    return true;
  }

  /// Proposes the same for the other buffers of a kernel that has `buffer` with its channels innermost.
  void spread(int step, int buffer, Proposal& proposal) const {
    const Kernel kernel = std::get<Kernel>(proposal.steps.at(step));
    const Access& known = *std::ranges::find(kernel.accesses, buffer, &Access::buffer);
    const auto lanes = std::ranges::find(known.strides, 1) - known.strides.begin();
    if (lanes == known.strides.size()) return;
    if (kernel.reduces() && kernel.extents[lanes] < least_channels) proposal.crossing += kernel.extents.product();
    for (const Access& access : kernel.accesses) {
      if (access.buffer < 0 || access.strides[lanes] == 0) continue;
      // The channels may have been split, as into groups.
      std::int64_t extent = kernel.extents[lanes];
      for (int axis = kernel.extents.size() - 1; axis >= 0; --axis) {
        const bool continues = known.strides[axis] == extent && access.strides[axis] == extent * access.strides[lanes];
        if (continues && access.strides[lanes] != 1) extent *= kernel.extents[axis];
      }
      const std::optional<Wish> wish = wish_for(access.buffer, access.strides[lanes], extent);
      const bool agrees = access.strides[lanes] == 1 || proposal.pitches.contains(access.buffer) ||
                          (wish && !is_changed(access.buffer) && propose(*wish, proposal));
      (agrees ? proposal.agreeing : proposal.crossing) += reach_of(access, kernel.extents);
    }
  }

  /// With `spreads`, for all the temporaries that meet this one in kernels too, or else for none.
  bool grant(const Wish& wish, bool spreads) {
    if (spreads && is_settled_[wish.buffer]) return false;
    Proposal proposal;
    if (!propose(wish, proposal)) return false;
    std::set<int> visited;
    for (std::size_t i = 0; spreads && i < proposal.granted.size(); ++i) {
      const int buffer = proposal.granted[i].buffer;
      is_settled_[buffer] = true;
      for (const int step : users_[buffer]) {
        if (std::holds_alternative<Kernel>(list_.steps[step]) && visited.insert(step).second)
          spread(step, buffer, proposal);
      }
    }
    if (proposal.agreeing < agreement_needed * proposal.crossing) return false;
    for (auto& [user, step] : proposal.steps) list_.steps[user] = std::move(step);
    for (const Wish& granted : proposal.granted) {
      Buffer& buffer = list_.buffers[granted.buffer];
      buffer.gap_bytes = buffer.bytes / granted.channels * (proposal.pitches[granted.buffer] - granted.channels);
      buffer.bytes += buffer.gap_bytes;
      changed_.insert(granted.buffer);
    }
    for (const Wish& granted : proposal.granted) {
      for (const int user : users_[granted.buffer]) {
        if (const auto* contraction = std::get_if<Contraction>(&list_.steps[user]))
          wish_across(*contraction, granted.buffer);
      }
    }
    return true;
  }

  StepList& list_;
  const Dag& graph_;
  std::vector<std::vector<int>> users_;  ///< For each buffer, the steps that read or write it.
  std::vector<bool> is_settled_;         ///< A proposal that spread has covered it.
  std::set<int> changed_;
  std::deque<Wish> wishes_;
};

}  // namespace

void choose_layouts(StepList& list, const Dag& graph) { LayoutChooser(list, graph).choose(); }

}  // namespace onefold
