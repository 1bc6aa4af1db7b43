#include <algorithm>
#include <array>
#include <cmath>

#include "onefold/control_flow.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/detection.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/sorting.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/masks.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// A value of `dtype` is over the result just if it is over `threshold`.
double rounded_down(double threshold, DType dtype) {
  if (dtype == DType::float64) return threshold;
  const auto nearest = static_cast<float>(std::clamp(threshold, -2.0, 2.0));
  return nearest > threshold ? std::nextafter(nearest, -HUGE_VALF) : nearest;
}

/// Each box is its four edges.
Tensor intersection_over_union(const Tensors& a, const Tensors& b) {
  const auto area = [](const Tensors& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto shared = [&](int i) { return maximum(minimum(a[i + 2], b[i + 2]) - maximum(a[i], b[i]), 0); };
  const Tensor intersection = shared(0) * shared(1);
  return intersection / (area(a) + area(b) - intersection);
}

/// The boxes in order of their scores, and whether each stays. That is final only up to the first `wanted` that do.
std::array<Tensor, 2> survivors(const Tensor& boxes, const Tensor& scores, double threshold, std::int64_t wanted) {
  floating_dtype("boxes", boxes);
  floating_dtype("scores", scores);
  check(boxes.ndim() == 2 && boxes.shape(1) == 4 && scores.shape() == Dims{boxes.shape(0)}, ErrorKind::shape,
        "boxes must be [N, 4] and scores [N], got shapes ", boxes.shape(), " and ", scores.shape());
  check(!std::isnan(threshold), ErrorKind::value, "iou_threshold must be a number, got nan");
  const std::int64_t count = scores.size();
  const Tensor order = argsort(scores, 0, true);
  if (count == 0) return {order, ones({0}, DType::bool_)};
  Tensors edges = unstack(working(stop_gradient(boxes)), 1);
  for (Tensor& edge : edges) edge = slices_at(edge, order, 0);
  const Tensor number = primitive::iota(count, counting_dtype(count));

  // The state is which boxes stay, the best that has not had its turn, and the count of those that have.
  const auto goes_on = [&](const Tensors& state) { return (state[1] < count) & (state[2] < wanted); };
  const auto turn = [&](const Tensors& state) -> Tensors {
    Tensors best;
    for (const Tensor& edge : edges)
      best.push_back(slices_at(edge, convert(minimum(state[1], count - 1), DType::int64), 0));
    const Tensor is_later = number > state[1];
    const Tensor overlaps = intersection_over_union(best, edges) > rounded_down(threshold, edges[0].dtype());
    const Tensor stays = state[0] & ~(is_later & overlaps);
    return {stays, min(where(stays & is_later, number, count)), state[2] + 1};
  };
  return {order, while_loop(goes_on, turn,
                            {ones({count}, DType::bool_), zeros({}, number.dtype()), zeros({}, DType::int64)})[0]};
}

}  // namespace

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, std::optional<std::int64_t> size, Out out) {
  static const Composite suppress("nms_survivors", survivors);
  static const Composite listed("nms", [](const Tensor& order, const Tensor& stays, std::int64_t size) {
    if (order.size() == 0) return full({size}, -1);
    const Tensor places = true_positions(stays, size);
    return where(places < 0, -1, slices_at(order, places, 0));
  });
  return blaming("nms", [&] {
    if (size) check_length("size", *size);
    const auto [order, stays] = suppress(boxes, scores, iou_threshold, size.value_or(INT64_MAX));
    return listed(order, stays, size ? *size : count_on_host(stays, "give a size"), out);
  });
}

}  // namespace onefold

namespace onefold::sampling {

static Operands scored_boxes(const Dims& s) { return {{{last(s) % 50, 4}}, {{last(s) % 50}}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("nms", scored_boxes, exact, {{"iou_threshold", 0.0}, {"size", 9}});
});

}  // namespace onefold::sampling
