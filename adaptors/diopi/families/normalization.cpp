#include "onefold/ops/normalization.h"

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/reduction.h"

namespace onefold::diopi {
namespace {

Tensor or_ones(X weight, const Dims& shape, X x) { return weight.defined() ? weight : ones(shape, x.dtype()); }

Tensors with_statistics(X y, X x, const Dims& axes, X eps) {
  const auto [center, scale] = norm_statistics(x, axes, false, eps);
  return {y, center, scale};
}

/// `values`, which has an element for each place outside `axes`, in a shape that broadcasts against `x`.
Tensor spread(X values, X x, const Dims& axes) {
  Dims shape = x.shape();
  for (const Int axis : axes) shape[axis] = 1;
  return reshape(at_least_single(values), shape);
}

/// For the functions that lack `eps`. The mean is found again, since the caller may have saved it in a half type.
std::array<Tensor, 3> gradients_by_scale(X gradient, X x, const Dims& axes, X scale, X weight) {
  return norm_gradients(gradient, x, mean(at_least_single(x), axes, true), spread(scale, x, axes), weight);
}

/// The gradients of `x`, of a weight of `shape`, and of a bias.
Tensors affine_gradients(X gradient, X x, X weight, const Dims& shape, const std::function<Tensor(X, X, X)>& norm) {
  const Tensor scale = or_ones(weight, shape, x);
  return pulled_back(gradient, {x, scale, zeros_like(scale)},
                     [&](const Tensors& in) { return norm(in[0], in[1], in[2]); });
}

// Over trailing axes

Dims trailing_axes(X x, const Dims& shape) {
  check(!shape.empty() && shape.size() <= x.ndim() &&
            std::equal(shape.begin(), shape.end(), x.shape().end() - shape.size()),
        ErrorKind::shape, "the normalised shape must end that of the input, got ", shape, " for ", x.shape());
  return axis_range(x.ndim() - shape.size(), x.ndim());
}

Dims shape_from(X x, Int axis) { return Dims({x.shape().begin() + normalize_axis(axis, x.ndim()), x.shape().end()}); }

/// Onefold reads the axes from the weight.
Tensor weight_over(X weight, const Dims& shape, X x) {
  check(!weight.defined() || weight.shape() == shape, ErrorKind::shape, "the weight must have the normalised shape ",
        shape);
  return or_ones(weight, shape, x);
}

Tensors layers(X x, X weight, X bias, const Dims& shape, X eps) {
  const Dims axes = trailing_axes(x, shape);
  return with_statistics(layer_norm(x, weight_over(weight, shape, x), bias, eps), x, axes, eps);
}

auto layer_gradients(X gradient, X x, X weight, Unused /*bias*/, Unused /*mean*/, X scale, const Dims& shape) {
  const Dims axes = trailing_axes(x, shape);
  return gradients_by_scale(fitted(gradient, x.shape()), x, axes, scale, weight_over(weight, shape, x));
}

/// A caller may leave the normalised shape for the weight to give.
Dims shape_or_that_of(const Dims& shape, X weight) {
  return shape.empty() && weight.defined() ? weight.shape() : shape;
}

Tensors root_mean_square(X x, const Dims& given_shape, X weight, X bias, X eps) {
  const Dims shape = shape_or_that_of(given_shape, weight);
  const Dims axes = trailing_axes(x, shape);
  const Tensor y = rms_norm(x, weight_over(weight, shape, x), eps);
  return {bias.defined() ? y + weight_over(bias, shape, x) : y, inverse_rms(x, axes, false, eps)};
}

Tensors root_mean_square_gradients(X gradient, X x, X weight, Unused /*bias*/, Unused /*scale*/, const Dims& shape,
                                   X eps) {
  return affine_gradients(gradient, x, weight, shape,
                          [&](X y, X w, X b) { return root_mean_square(y, shape, w, b, eps)[0]; });
}

// Over groups of channels

Dims all_but_channels(X x) {
  check(x.ndim() >= 2, ErrorKind::shape, "the input must have shape [N, C, ...], got ", x.shape());
  Dims axes = axis_range(0, x.ndim());
  axes.erase(1);
  return axes;
}

Tensor per_channel(X values, X x) { return spread(values, x, all_but_channels(x)); }

/// [N, C, ...] as [N, groups, C / groups, ...].
Tensor grouped(X x, Int groups) {
  check(groups > 0 && x.shape(1) % groups == 0, ErrorKind::shape, "the groups must divide the channels, got ", groups,
        " for shape ", x.shape());
  Dims shape = x.shape();
  shape[1] /= groups;
  shape.insert(1, groups);
  return reshape(x, shape);
}

Tensors groups_of(X x, X weight, X bias, Int groups, X eps) {
  const Tensor y = group_norm(x, groups, weight, bias, eps);
  return with_statistics(y, grouped(x, groups), axis_range(2, x.ndim() + 1), eps);
}

Tensors group_gradients(X gradient, X x, X weight, Unused /*mean*/, X scale, Int groups) {
  const Tensor weights = grouped(per_channel(or_ones(weight, {x.shape(1)}, x), x), groups);
  const auto [by_x, by_weight, by_bias] = gradients_by_scale(
      grouped(fitted(gradient, x.shape()), groups), grouped(x, groups), axis_range(2, x.ndim() + 1), scale, weights);
  return {reshape(by_x, x.shape()), flatten(by_weight), flatten(by_bias)};
}

Tensor instances(X x, Int axis, X weight, X bias, X eps) {
  check(axis == 2, ErrorKind::axis, "the normalised axes must start at 2, got ", axis);
  return instance_norm(x, {}, {}, weight, bias, true, 0, eps);
}

Tensors instance_gradients(X gradient, X x, X weight, Unused /*bias*/, Int axis, X eps) {
  return affine_gradients(gradient, x, weight, {x.shape(1)},
                          [&](X y, X w, X b) { return instances(y, axis, w, b, eps); });
}

// Over the batch

Tensor copy_if_given(X x) { return x.defined() ? copy(x) : x; }

Tensors batches(const Form& /*out*/, const Form& saved_mean, const Form& saved_scale, X x, X weight, X bias,
                X running_mean, X running_variance, bool training, X momentum, X eps) {
  const Tensor next_mean = copy_if_given(running_mean);
  const Tensor next_variance = copy_if_given(running_variance);
  const Tensor y = batch_norm(x, next_mean, next_variance, weight, bias, training, momentum, eps);
  if (!training) {
    // Nothing need be saved, so PyTorch leaves these empty.
    const auto saved = [](const Form& form, X values) {
      return form.shape.product() == 0 ? zeros(form.shape, form.dtype) : values;
    };
    return {y, saved(saved_mean, running_mean), saved(saved_scale, rsqrt(at_least_single(running_variance) + eps)),
            running_mean, running_variance};
  }
  const Tensors results = with_statistics(y, x, all_but_channels(x), eps);
  return {y, results[1], results[2], next_mean, next_variance};
}

Tensors batch_gradients(X gradient, X x, X weight, X running_mean, X running_variance, Unused /*mean*/,
                        Unused /*scale*/, bool training, X eps) {
  return affine_gradients(gradient, x, weight, {x.shape(1)}, [&](X y, X w, X b) {
    return training ? batch_norm(y, {}, {}, w, b, true, 0, eps)
                    : batch_norm(y, running_mean, running_variance, w, b, false, 0, eps);
  });
}

// The steps of a batch norm whose batch lies on several devices. The framework exchanges the sums between them.

auto local_statistics(X x, X eps) { return norm_statistics(x, all_but_channels(x), false, eps); }

Tensors pooled_statistics(Unused /*x*/, X means, X scales, X running_mean, X running_variance, X momentum, X eps,
                          X counts) {
  check_rank("the means", means, 2);
  const Tensor count = reshape(raised(counts, at_least_single(means).dtype()), {means.shape(0), 1});
  const Tensor total = sum(count);
  const auto weighted_sum = [&](X terms) { return sum(where(count == 0, 0, count * terms), 0); };
  const Tensor center = weighted_sum(means) / total;
  const Tensor squares = weighted_sum(1 / square(scales) - eps + square(means - center));
  const auto followed = [&](X running, X current) {
    return running.defined() ? (1 - momentum) * running + momentum * current : running;
  };
  return {center, rsqrt(squares / total + eps), followed(running_mean, center),
          followed(running_variance, squares / (total - 1))};
}

Tensor by_statistics(X x, X weight, X bias, X center, X scale) {
  const Tensor y = (x - per_channel(center, x)) * per_channel(weight.defined() ? scale * weight : scale, x);
  return bias.defined() ? y + per_channel(bias, x) : y;
}

Tensors local_sums(X gradient, X x, X center, X scale) {
  const Tensor plain = sum(gradient, all_but_channels(x));
  const Tensor weighted = sum(gradient * (x - per_channel(center, x)), all_but_channels(x));
  return {plain, weighted, weighted * scale, plain};
}

Tensor gradient_by_sums(X gradient, X x, X center, X scale, X weight, X plain, X weighted, X counts) {
  const Tensor total = sum(counts);
  const Tensor along = (x - per_channel(center, x)) * per_channel(weighted * square(scale) / total, x);
  return by_statistics(gradient - along, weight, {}, plain / total, scale);
}

Tensor unit_length(X x, double p, Int axis, X eps) { return normalize(x, p, axes_of(x, axis), eps); }

}  // namespace

DIOPI(LayerNorm, 8, layers);
DIOPI(LayerNormBackward, 10, layer_gradients);
DIOPI(LayerNormGB, 8,
      [](X x, X weight, X bias, X eps, Int axis) { return layers(x, weight, bias, shape_from(x, axis), eps); });
DIOPI(LayerNormGBBackward, 10, [](X gradient, X x, X weight, Unused, Unused, X scale, Int axis) {
  return layer_gradients(gradient, x, weight, {}, {}, scale, shape_from(x, axis));
});
DIOPI(RMSNorm, 7, root_mean_square);
DIOPI(RMSNormBackward, 10, root_mean_square_gradients);
DIOPI(GroupNorm, 8, groups_of);
DIOPI(GroupNormBackward, 9, group_gradients);
DIOPI(InstanceNorm, 6, instances);
DIOPI(InstanceNormBackward, 9, instance_gradients);
DIOPI(BatchNorm, 11, batches);
DIOPI(BatchNormBackward, 12, batch_gradients);
DIOPI(BatchNormStats, 4, local_statistics);
DIOPI(BatchNormGatherStatsWithCounts, 10, pooled_statistics);
DIOPI(BatchNormElemt, 7, by_statistics);
DIOPI(BatchNormBackwardReduce, 12, local_sums);
DIOPI(BatchNormBackwardElemt, 9, gradient_by_sums);
DIOPI(Normalize, 5, unit_length);
DIOPI_BACKWARD(NormalizeBackward, 6, unit_length);

}  // namespace onefold::diopi
