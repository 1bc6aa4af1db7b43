#include "onefold/ops/padding.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>

#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

enum class Mode : std::uint8_t { constant, reflect, replicate, circular };
constexpr std::array<std::string_view, 4> mode_names{"constant", "reflect", "replicate", "circular"};

/// The `width` elements that continue `axis` at one end.
Tensor margin(const Tensor& x, int axis, std::int64_t width, bool at_end, Mode mode) {
  const std::int64_t size = x.shape(axis);
  if (width == 0) return narrowed(x, axis, 0, 0);
  if (mode == Mode::reflect) {
    check(width < size, ErrorKind::shape, "a reflected width must be less than the size, got ", width, " for size ",
          size);
    return narrowed(x, axis, at_end ? size - 2 : width, width, -1);
  }
  if (mode == Mode::circular) {
    check(width <= size, ErrorKind::shape, "a circular width must be at most the size, got ", width, " for size ",
          size);
    return narrowed(x, axis, at_end ? 0 : size - width, width);
  }
  check(size > 0, ErrorKind::shape, "a replicated axis must not be empty, got shape ", x.shape());
  return stretched(narrowed(x, axis, at_end ? size - 1 : 0, 1), spliced(x.shape(), axis, axis + 1, {width}));
}

/// `x` continued on `axis`. `finished` is applied to each of the three parts before they are joined.
Tensor continued(const Tensor& x, int axis, std::int64_t before, std::int64_t after, Mode mode,
                 const std::function<Tensor(const Tensor&)>& finished = std::identity()) {
  const std::int64_t removed = std::max<std::int64_t>(-before, 0);
  const Tensor kept = narrowed(x, axis, removed, x.shape(axis) - removed + std::min<std::int64_t>(after, 0));
  if (before <= 0 && after <= 0) return finished(kept);
  // As in PyTorch, only a circle closes around what is kept.
  const Tensor& source = mode == Mode::circular ? kept : x;
  return primitive::concat(
      Tensors{finished(margin(source, axis, std::max<std::int64_t>(before, 0), false, mode)), finished(kept),
              finished(margin(source, axis, std::max<std::int64_t>(after, 0), true, mode))},
      axis);
}

Tensor pad_body(const Tensor& input, const Dims& widths, Mode mode, const Tensor& value) {
  Tensor x = convert(input, Domain::any);
  check(widths.size() % 2 == 0 && widths.size() <= 2 * x.ndim(), ErrorKind::value,
        "pad must have pairs of widths, at most one for each axis, got ", widths, " for shape ", x.shape());
  check(value.ndim() == 0, ErrorKind::shape, "value must be a number or 0-D, got shape ", value.shape());
  constexpr std::int64_t widest = std::int64_t{1} << 60;
  Dims before;
  Dims after;
  for (int i = widths.size() - 2; i >= 0; i -= 2) {
    const std::int64_t size = x.shape(-1 - i / 2);
    const auto [least, most] = std::minmax({widths[i], widths[i + 1]});
    check(most < widest, ErrorKind::value, "a width must be under 2^60, got ", widths);
    check(least >= -size && least + most >= -size, ErrorKind::shape,
          "negative widths must not remove more than an axis has, got ", widths, " for shape ", x.shape());
    before.push_back(widths[i]);
    after.push_back(widths[i + 1]);
  }
  if (mode == Mode::constant) return padded(x, before, after, value);
  if (before.empty()) return x;
  const int last = x.ndim() - 1;
  const auto along_last = [&](const Tensor& part) { return continued(part, last, before.back(), after.back(), mode); };
  if (before.size() == 1) return along_last(x);
  const int inner = before.size() - 2;
  for (int i = 0; i < inner; ++i) x = continued(x, last - 1 - inner + i, before[i], after[i], mode);
  // A concat of concats writes each part straight to its place, so the last two axes take one pass.
  return continued(x, last - 1, before[inner], after[inner], mode, along_last);
}

}  // namespace

Tensor pad(const Tensor& x, const Dims& pad, std::string_view mode, const Tensor& value, Out out) {
  static const Composite op("pad", pad_body);
  return blaming("pad", [&] {
    const auto* const named = std::ranges::find(mode_names, mode);
    check(named != mode_names.end(), ErrorKind::value,
          "mode must be 'constant', 'reflect', 'replicate' or 'circular', got '", mode, "'");
    const auto chosen = static_cast<Mode>(named - mode_names.begin());
    if (!value.defined()) return op(x, pad, chosen, 0, out);
    check(chosen == Mode::constant || (value.is_number() && !value.is_traced() && !value.item<bool>()),
          ErrorKind::value, "a value other than 0 needs mode 'constant', got '", mode, "'");
    return op(x, pad, chosen, fitting(value, promoted({x}, Domain::any)), out);
  });
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("pad:constant", an_image<2>, exact, {{"pad", {2, -1, 0, 1}}, {"value", 7}});
  for (const char* mode : {"reflect", "replicate", "circular"}) {
    sample(text("pad:", mode), an_image<2>, exact, {{"pad", {2, 1, 1, 0}}, {"mode", mode}});
  }
});

}  // namespace onefold::sampling
