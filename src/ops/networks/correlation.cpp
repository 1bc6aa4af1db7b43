#include "ops/networks/correlation.h"

#include <algorithm>
#include <numeric>

#include "onefold/ops/manipulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

constexpr int spatial = 3;  // the first such axis, of images and kernels alike

Dims image_shape(const Tensor& like, std::int64_t channels, const Dims& sizes) {
  return spliced(sizes, 0, 0, {like.shape(0), like.shape(1), channels});
}

/// The columns of all the images of the batch, side by side.
Tensor batch_columns_of(const Tensor& x, const Slides& slides) { return columns_of(moveaxis(x, 0, 2), slides, 1); }

Tensor correlation(const Tensor& x, const Tensor& kernel, const Slides& slides) {
  const Dims counts = each_of(slides, &Slide::count);
  const std::int64_t depth = count_over(kernel, axis_range(2, kernel.ndim()));
  const Tensor rows = primitive::reshape(kernel, {kernel.shape(0), kernel.shape(1), depth});
  if (counts.product() >= depth || kernel.shape(1) == 1) {
    const Tensor all_rows = stretched(rows, spliced(rows.shape(), 0, 0, {x.shape(0)}));
    return primitive::reshape(primitive::matmul(all_rows, columns_of(x, slides)),
                              image_shape(x, kernel.shape(1), counts));
  }
  // The kernel is larger than an image of the result, so it is read once for the batch, and the result is moved.
  const Tensor products = primitive::matmul(rows, batch_columns_of(x, slides));
  return moveaxis(primitive::reshape(products, spliced(counts, 0, 0, {x.shape(1), kernel.shape(1), x.shape(0)})), 2, 0);
}

Tensor kernel_correlation(const Tensor& x, const Tensor& y, const Slides& slides) {
  const Tensor columns = batch_columns_of(x, slides);
  const Tensor rows = primitive::reshape(moveaxis(y, 0, 2), {y.shape(1), y.shape(2), columns.shape(-1)});
  return primitive::reshape(primitive::matmul(rows, moveaxis(columns, 1, 2)),
                            spliced(each_of(slides, &Slide::taps), 0, 0, {y.shape(1), y.shape(2), x.shape(2)}));
}

/// A position's phase is its remainder by the stride. Only some of the taps reach each phase, and on it the transposed
/// convolution is a plain one with those taps. These are neighbouring phases that can share that convolution.
struct Phases {
  std::int64_t count;
  std::int64_t taps = 0;       ///< For each phase.
  std::int64_t first_tap = 0;  ///< Of the first phase. Each further phase starts one tap later.
  std::int64_t shift = 0;      ///< The window whose first tap reaches position q of a phase is number q + shift.
};

/// One axis of a transposed convolution.
struct PhasedAxis {
  explicit PhasedAxis(const Slide& slide)
      : tap_step(slide.stride / std::gcd(slide.stride, slide.dilation)),
        window_step(slide.dilation / std::gcd(slide.stride, slide.dilation)),
        phase_count(std::min(slide.stride, slide.size)),
        length((slide.size + slide.stride - 1) / slide.stride) {
    std::vector<std::pair<std::int64_t, std::int64_t>> first_taps;  // by phase
    for (std::int64_t tap = 0; tap < std::min(slide.taps, tap_step); ++tap) {
      const std::int64_t phase = ((tap * slide.dilation - slide.before) % slide.stride + slide.stride) % slide.stride;
      if (phase < phase_count) first_taps.emplace_back(phase, tap);
    }
    std::ranges::sort(first_taps);
    std::int64_t next = 0;
    for (const auto& [phase, tap] : first_taps) {
      if (phase > next) runs.push_back({phase - next});
      next = phase + 1;
      add({1, (slide.taps - tap + tap_step - 1) / tap_step, tap,
           (phase + slide.before - tap * slide.dilation) / slide.stride});
    }
    if (phase_count > next) runs.push_back({phase_count - next});
    before = after = std::numeric_limits<std::int64_t>::min();
    for (const Phases& run : runs) {
      if (run.taps == 0) continue;
      before = std::max(before, reach_back(run));
      after = std::max(after, length + run.shift - slide.count);
    }
    if (first_taps.empty()) before = after = 0;
  }

  void add(const Phases& one) {
    const bool continues = !runs.empty() && runs.back().taps == one.taps && runs.back().shift == one.shift &&
                           runs.back().first_tap + runs.back().count == one.first_tap;
    continues ? void(++runs.back().count) : runs.push_back(one);
  }

  /// How many windows before the first one its taps would need.
  std::int64_t reach_back(const Phases& run) const { return (run.taps - 1) * window_step - run.shift; }

  std::int64_t tap_step, window_step;  ///< From one tap of a phase to its next.
  std::int64_t phase_count;
  std::int64_t length;  ///< Of each phase.
  std::vector<Phases> runs;
  std::int64_t before, after;  ///< The padding that all the runs need between them.
};

/// The transposed convolution, phase by phase. It never multiplies the zeros that a stride would put among `y`.
class Polyphase {
 public:
  Polyphase(const Tensor& y, const Tensor& kernel, const Slides& slides)
      : axes_(slides.begin(), slides.end()), kernel_(kernel), sizes_(each_of(slides, &Slide::size)) {
    Dims before;
    Dims after;
    for (const PhasedAxis& axis : axes_) {
      before.push_back(axis.before);
      after.push_back(axis.after);
    }
    y_ = padded(y, before, after, 0);
  }

  Tensor result() const {
    Dims whole;
    for (const PhasedAxis& axis : axes_) whole.push_back(axis.length * axis.phase_count);
    std::vector<Phases> chosen;
    Tensor x = primitive::reshape(joined(chosen), image_shape(y_, kernel_.shape(2), whole));
    for (int i = 0; i < sizes_.size(); ++i) x = narrowed(x, spatial + i, 0, sizes_[i]);
    return x;
  }

 private:
  /// [batch, groups, channels, (positions, phases)...], for the `chosen` runs of the first axes and all of the others.
  Tensor joined(std::vector<Phases>& chosen) const {
    if (chosen.size() == axes_.size()) return part(chosen);
    Tensors parts;
    for (const Phases& run : axes_[chosen.size()].runs) {
      chosen.push_back(run);
      parts.push_back(joined(chosen));
      chosen.pop_back();
    }
    return primitive::concat(parts, spatial + 2 * static_cast<int>(chosen.size()) + 1);
  }

  Tensor part(const std::vector<Phases>& runs) const {
    const int rank = sizes_.size();
    Dims lengths;
    Dims counts;
    Dims shape = image_shape(y_, kernel_.shape(2), {});
    for (int i = 0; i < rank; ++i) {
      lengths.push_back(axes_[i].length);
      counts.push_back(runs[i].count);
      shape = spliced(shape, shape.size(), shape.size(), {lengths[i], counts[i]});
    }
    if (std::ranges::count(runs, 0, &Phases::taps) > 0) return primitive::broadcast(convert(0, y_.dtype()), shape);

    Tensor taps = kernel_;  // it becomes [groups, out channels, channels, (taps, phases)...]
    Slides slides;
    Dims phase_axes;
    Dims taps_shape{kernel_.shape(0), counts.product() * kernel_.shape(2), kernel_.shape(1)};
    for (int i = 0; i < rank; ++i) {
      const PhasedAxis& axis = axes_[i];
      const Phases& run = runs[i];
      const int at = spatial + 2 * i;
      taps = narrowed(taps, at, run.first_tap, (run.taps - 1) * axis.tap_step + run.count);
      taps = narrowed(primitive::window(taps, at, run.count, axis.tap_step), at, run.taps - 1, run.taps, -1);
      phase_axes.push_back(at + 1);
      taps_shape.push_back(run.taps);
      slides.push_back({.size = y_.shape(spatial + i),
                        .taps = run.taps,
                        .dilation = axis.window_step,
                        .before = axis.reach_back(run) - axis.before,
                        .count = axis.length});
    }
    // Each phase is one more set of channels to make.
    taps = moveaxis(moveaxis(taps, 1, 2), phase_axes, axis_range(1, 1 + rank));
    const Tensor sums = correlation(y_, primitive::reshape(taps, taps_shape), slides);
    const Dims apart = spliced(image_shape(y_, kernel_.shape(2), lengths), 2, 2, counts);
    return moveaxis(primitive::reshape(sums, apart), axis_range(2, 2 + rank), phase_axes);
  }

  std::vector<PhasedAxis> axes_;
  Tensor y_;
  Tensor kernel_;
  Dims sizes_;
};

/// Whether there are so few windows that the phases would mostly multiply padding, and that all of them are cheap to
/// write out and add up.
bool has_few_windows(const Slides& slides) {
  double positions = 1;  // as integers, they could overflow
  double windows = 1;
  double taps = 1;
  double size = 1;
  for (const Slide& slide : slides) {
    positions *= static_cast<double>(PhasedAxis(slide).length);
    windows *= static_cast<double>(slide.count);
    taps *= static_cast<double>(slide.taps);
    size *= static_cast<double>(slide.size);
  }
  return positions > 2 * windows && windows * taps <= 2 * size;
}

Tensor back_correlation(const Tensor& y, const Tensor& kernel, const Slides& slides) {
  if (!has_few_windows(slides)) return Polyphase(y, kernel, slides).result();
  const auto forward = [&](const Tensor& x) { return correlation(x, kernel, slides); };
  return transposed(forward, image_shape(y, kernel.shape(2), each_of(slides, &Slide::size)), y);
}

/// The transpose of `correlate`, in the kernel.
Tensor correlate_images(const Tensor& x, const Tensor& y, const Slides& slides) {
  static const Operator op(
      "correlate_images",
      [](std::span<const Tensor> in, Attributes slides) {
        return Tensors{kernel_correlation(in[0], in[1], slides_in(slides))};
      },
      [](const Backward& call) {
        const Slides slides = slides_in(call.attributes);
        const Tensor& kernel = call.gradients[0];
        return Tensors{correlate_back(call.inputs[1], kernel, slides), correlate(call.inputs[0], kernel, slides)};
      });
  return op(Tensors{x, y}, as_attributes(slides));
}

}  // namespace

Tensor columns_of(const Tensor& x, const Slides& slides, int inner) {
  const int rank = static_cast<int>(slides.size());
  const int channels = x.ndim() - rank - inner - 1;
  const int taps = channels + 1;
  const Tensor windows = moveaxis(windows_of(x, slides), axis_range(0, rank), axis_range(taps, taps + rank));
  const Dims matrix{count_over(windows, axis_range(channels, taps + rank)),
                    count_over(windows, axis_range(taps + rank, windows.ndim()))};
  return primitive::reshape(windows, spliced(windows.shape(), channels, windows.ndim(), matrix));
}

Tensor correlate(const Tensor& x, const Tensor& kernel, const Slides& slides) {
  static const Operator op(
      "correlate",
      [](std::span<const Tensor> in, Attributes slides) {
        return Tensors{correlation(in[0], in[1], slides_in(slides))};
      },
      [](const Backward& call) {
        const Slides slides = slides_in(call.attributes);
        const Tensor& y = call.gradients[0];
        return Tensors{correlate_back(y, call.inputs[1], slides), correlate_images(call.inputs[0], y, slides)};
      });
  return op(Tensors{x, kernel}, as_attributes(slides));
}

Tensor correlate_back(const Tensor& y, const Tensor& kernel, const Slides& slides) {
  static const Operator op(
      "correlate_back",
      [](std::span<const Tensor> in, Attributes slides) {
        return Tensors{back_correlation(in[0], in[1], slides_in(slides))};
      },
      [](const Backward& call) {
        const Slides slides = slides_in(call.attributes);
        const Tensor& x = call.gradients[0];
        return Tensors{correlate(x, call.inputs[1], slides), correlate_images(x, call.inputs[0], slides)};
      });
  return op(Tensors{y, kernel}, as_attributes(slides));
}

}  // namespace onefold::ops
