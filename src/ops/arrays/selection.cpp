#include "ops/arrays/selection.h"

#include <algorithm>

namespace onefold::ops {
namespace {

template <class... Kinds>
bool is(const Index& index) {
  return (std::holds_alternative<Kinds>(index) || ...);
}

/// How many axes of the indexed tensor an index names.
int axes_named_by(const Index& index) {
  if (const Tensor* picker = std::get_if<Tensor>(&index)) return is_mask(*picker) ? picker->ndim() : 1;
  return is<std::int64_t, Slice>(index) ? 1 : 0;
}

/// Takes the indices one by one, each with the axes that it covers.
class Selector {
 public:
  Selector(const Dims& shape, std::int64_t unnamed_axes) : shape_(shape), unnamed_axes_(unnamed_axes) {}

  void operator()(std::int64_t position) {
    const std::int64_t size = next_size();
    check(position >= -size && position < size, ErrorKind::index, "an index must be in [", -size, ", ", size, "), got ",
          position, " on axis ", selection_.start.size());
    cover(position < 0 ? position + size : position, 1, 1);
  }

  void operator()(const Slice& slice) {
    const std::int64_t size = next_size();
    // Longer steps select the same, and could overflow.
    const std::int64_t step = std::clamp(slice.step.value_or(1), -size - 1, size + 1);
    check(step != 0, ErrorKind::value, "a slice's step must not be 0");
    const std::int64_t lowest = step > 0 ? 0 : -1;
    const std::int64_t highest = lowest + size;
    const auto bound = [&](std::optional<std::int64_t> given, std::int64_t fallback) {
      return given ? std::clamp(*given < 0 ? *given + size : *given, lowest, highest) : fallback;
    };
    const std::int64_t start = bound(slice.start, step > 0 ? lowest : highest);
    const std::int64_t stop = bound(slice.stop, step > 0 ? highest : lowest);
    const std::int64_t length = std::max<std::int64_t>((stop - start + step + (step > 0 ? -1 : 1)) / step, 0);
    cover(length > 0 ? start : 0, length > 1 ? step : 1, length);
    selection_.view_shape.push_back(length);
  }

  void operator()(Ellipsis) {
    for (; unnamed_axes_ > 0; --unnamed_axes_) (*this)(Slice{});
  }

  void operator()(NewAxis) { selection_.view_shape.push_back(1); }

  void operator()(const Tensor& picker) {
    selection_.pickers.push_back(picker);
    if (!is_mask(picker)) return pick_from(Slice{});
    if (picker.ndim() == 0) return pick_from(NewAxis{});
    for (const std::int64_t size : picker.shape()) {
      check(size == next_size() || size == 0, ErrorKind::index,
            "a mask must have the sizes of the axes that it covers, got shape ", picker.shape(), " for shape ", shape_,
            ", which differ on axis ", selection_.start.size());
      pick_from(Slice{});
    }
  }

  Selection finish() {
    (*this)(Ellipsis{});
    return std::move(selection_);
  }

 private:
  std::int64_t next_size() const { return shape_[selection_.start.size()]; }

  template <class Axis>
  void pick_from(const Axis& axis) {
    selection_.picked_axes.push_back(selection_.view_shape.size());
    (*this)(axis);
  }

  void cover(std::int64_t start, std::int64_t step, std::int64_t length) {
    selection_.start.push_back(start);
    selection_.step.push_back(step);
    selection_.region_shape.push_back(length);
  }

  const Dims& shape_;
  std::int64_t unnamed_axes_;
  Selection selection_;
};

/// Whether nothing else stands between the tensors and the integers, which count as 0-D tensors beside them.
bool pickers_are_adjacent(const std::vector<Index>& indices) {
  const auto first = std::ranges::find_if(indices, is<std::int64_t, Tensor>);
  const auto after = std::find_if_not(first, indices.end(), is<std::int64_t, Tensor>);
  return std::none_of(after, indices.end(), is<std::int64_t, Tensor>);
}

}  // namespace

Selection select(const Dims& shape, const std::vector<Index>& indices) {
  std::int64_t named_axes = 0;
  for (const Index& index : indices) named_axes += axes_named_by(index);
  check(named_axes <= shape.size(), ErrorKind::index, "there may be one index per axis, got ", named_axes,
        " for shape ", shape);
  const std::int64_t ellipses = std::ranges::count_if(indices, is<Ellipsis>);
  check(ellipses <= 1, ErrorKind::index, "there may be one ellipsis, got ", ellipses);

  Selector selector(shape, shape.size() - named_axes);
  for (const Index& index : indices) std::visit(selector, index);
  Selection selection = selector.finish();
  if (!selection.pickers.empty() && pickers_are_adjacent(indices)) {
    selection.place = static_cast<int>(selection.picked_axes[0]);
  }
  return selection;
}

}  // namespace onefold::ops
