#include "onefold/ops/normalization.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "onefold/composite.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/norm.h"
#include "ops/networks/standardizing.h"
#include "ops/reductions/softmax.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor affine(Tensor x, const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) x = x * real_as(weight, x.dtype());
  return bias.defined() ? x + real_as(bias, x.dtype()) : x;
}

/// The trailing axes that the weight and the bias cover.
Dims normalized_axes(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor& given = weight.defined() ? weight : bias;
  const int count = std::min(x.ndim(), given.defined() ? std::max(given.ndim(), 1) : 1);
  const Dims shape = sizes_of(x.shape(), x.ndim() - count, x.ndim());
  const auto check_shape = [&](const char* name, const Tensor& parameter) {
    if (!parameter.defined()) return;
    check(parameter.shape() == shape, ErrorKind::shape, name, " must have the shape of the normalised axes, ", shape,
          ", got ", parameter.shape(), " for x of shape ", x.shape());
  };
  check_shape("weight", weight);
  check_shape("bias", bias);
  return axis_range(x.ndim() - count, x.ndim());
}

Tensor trailing_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& eps, bool center) {
  const DType dtype = promoted({input}, Domain::floating);
  const Tensor rows = standardized(working(input), eps, normalized_axes(input, weight, bias), center);
  return convert(affine(rows, weight, bias), dtype);
}

std::int64_t channels_of(const Tensor& x) {
  check(x.ndim() >= 2, ErrorKind::shape, "x must have shape [N, C, ...], got ", x.shape());
  return x.shape(1);
}

void check_per_channel(const char* name, const Tensor& parameter, const Tensor& x) {
  check(parameter.shape() == Dims{channels_of(x)}, ErrorKind::shape, name,
        " must have one element for each channel, got shape ", parameter.shape(), " for x of shape ", x.shape());
}

/// An optional vector, in a shape that broadcasts along axis 1 of `x`.
Tensor per_channel(const char* name, const Tensor& parameter, const Tensor& x) {
  if (!parameter.defined()) return {};
  check_per_channel(name, parameter, x);
  return primitive::reshape(parameter, spliced(Dims::filled(x.ndim() - 1, 1), 0, 1, parameter.shape()));
}

Tensor channel_affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor scale = per_channel("weight", weight, x);
  return affine(x, scale, per_channel("bias", bias, x));
}

/// Batch or instance norm.
class ChannelNorm {
 public:
  ChannelNorm(const std::string& name, bool pools_samples)
      : name_(name),
        by_own_statistics_(
            name,
            [pools_samples](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& eps) {
              return by_own_statistics(x, weight, bias, eps, axes_of(x, pools_samples));
            }),
        with_statistics_(name + "_with_statistics",
                         [pools_samples](std::span<const Tensor> in, Attributes) {
                           const Dims axes = axes_of(in[0], pools_samples);
                           const Tensor result = by_own_statistics(in[0], in[1], in[2], in[3], axes);
                           const Moments moments = channel_statistics(in[0], axes);
                           return Tensors{result, moments.mean, moments.variance};
                         }),
        by_given_statistics_(name + "_inference", by_given_statistics) {}

  Tensor operator()(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                    const Tensor& bias, bool training, const Tensor& momentum, const Tensor& eps, Out out) const {
    return blaming(name_, [&] {
      check(running_mean.defined() == running_var.defined(), ErrorKind::value,
            "running_mean and running_var must be given together");
      check(training || running_mean.defined(), ErrorKind::value,
            "running_mean and running_var must be given unless the statistics come from x");
      check_known("eps", eps, zero_or_more);
      if (!training) return by_given_statistics_(x, running_mean, running_var, weight, bias, eps, out);
      if (!running_mean.defined() || x.size() == 0) return by_own_statistics_(x, weight, bias, eps, out);

      check_running("running_mean", running_mean, x);
      check_running("running_var", running_var, x);
      check(&running_mean.state() != &running_var.state(), ErrorKind::value,
            "running_mean and running_var must not overlap, got one tensor twice");
      check_known("momentum", momentum, zero_to_one);
      std::array<Tensor, 3> results{out.tensor != nullptr ? *out.tensor : Tensor()};
      with_statistics_.call(std::array{x, weight, bias, eps}, {}, results);
      follow(running_mean, running_var, {stop_gradient(results[1]), stop_gradient(results[2])}, momentum);
      return results[0];
    });
  }

 private:
  static Dims axes_of(const Tensor& x, bool pools_samples) {
    channels_of(x);
    Dims axes = axis_range(2, x.ndim());
    if (pools_samples) axes.insert(0, 0);
    check(count_over(x, axes) != 1, ErrorKind::shape, "statistics need more than one value, got axes ", axes,
          " of shape ", x.shape());
    return axes;
  }

  static Tensor by_own_statistics(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& eps,
                                  const Dims& axes) {
    const DType dtype = floating_dtype("x", x);
    return convert(channel_affine(standardized(working(x), eps, axes, true), weight, bias), dtype);
  }

  static Tensor by_given_statistics(const Tensor& input, const Tensor& mean, const Tensor& variance,
                                    const Tensor& weight, const Tensor& bias, const Tensor& eps) {
    const DType dtype = floating_dtype("x", input);
    const Tensor x = working(input);
    const auto given = [&](const char* name, const Tensor& y) { return real_as(per_channel(name, y, x), x.dtype()); };
    const Tensor deviation = x - given("running_mean", mean);
    Tensor factor = rsqrt(given("running_var", variance) + scalar("eps", eps, x.dtype()));
    if (weight.defined()) factor = factor * given("weight", weight);
    return convert(affine(deviation, factor, per_channel("bias", bias, x)), dtype);
  }

  /// The mean and the unbiased variance of each channel.
  static Moments channel_statistics(const Tensor& x, const Dims& axes) {
    const auto count = static_cast<double>(count_over(x, axes));
    const Moments moments = moments_of(working(stop_gradient(x)), axes);
    const auto averaged = [&](const Tensor& y) { return primitive::reshape(wide_mean(y, {0}), {x.shape(1)}); };
    return {averaged(moments.mean), averaged(moments.variance) * (count / (count - 1))};
  }

  static void check_running(const char* name, const Tensor& running, const Tensor& x) {
    check_per_channel(name, running, x);
    floating_dtype(name, running);
  }

  /// An operator of its own, which no tape records: writing to an input of the norm would spoil that one's gradient.
  static void follow(const Tensor& running_mean, const Tensor& running_var, const Moments& batch,
                     const Tensor& momentum) {
    static const Operator op("running_statistics", [](std::span<const Tensor> in, Attributes) {
      const auto moved = [&](const Tensor& running, const Tensor& current) {
        const Tensor share = scalar("momentum", in[4], current.dtype());
        return convert((1 - share) * convert(running, current.dtype()) + share * current, running.dtype());
      };
      return Tensors{moved(in[0], in[2]), moved(in[1], in[3])};
    });
    std::array written{running_mean, running_var};
    op.call(std::array{running_mean, running_var, batch.mean, batch.variance, momentum}, {}, written);
  }

  std::string name_;
  Composite<Tensor(Tensor, Tensor, Tensor, Tensor)> by_own_statistics_;
  Operator with_statistics_;
  Composite<Tensor(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)> by_given_statistics_;
};

/// x / max(norm, eps), for float32 or float64.
Tensor unit_rows(const Tensor& x, double p, const Dims& axes, const Tensor& eps) {
  const DType wide = wider_dtype(x.dtype()).value_or(x.dtype());
  const Tensor least = convert(scalar("eps", eps, wide), wide);
  const Scaled scaled = in_safe_range(x, axes, least);
  const Tensor values = widened(scaled.values);
  // The squares are in range already, and `vector_norm` would take a pass to make sure.
  const Tensor norm = p == 2 ? unless_zero(wide_sum(square(values), axes), [](const Tensor& sum) { return sqrt(sum); })
                             : linalg::vector_norm(values, axes, true, p);
  const Tensor bound = least / scaled.unit;
  return times(scaled.values, 1 / where(norm < bound, bound, norm));
}

}  // namespace

Tensor rms_norm(const Tensor& x, const Tensor& weight, const Tensor& eps, Out out) {
  static const Composite op("rms_norm", [](const Tensor& x, const Tensor& weight, const Tensor& eps) {
    const double machine_epsilon = promoted({x}, Domain::floating) == DType::float64
                                       ? std::numeric_limits<double>::epsilon()
                                       : std::numeric_limits<float>::epsilon();
    return trailing_norm(x, weight, {}, eps.defined() ? eps : machine_epsilon, false);
  });
  blaming("rms_norm", [&] { check_known("eps", eps, zero_or_more); });
  return op(x, weight, eps, out);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& eps, Out out) {
  static const Composite op("layer_norm", [](const Tensor& x, const Tensor& weight, const Tensor& bias,
                                             const Tensor& eps) { return trailing_norm(x, weight, bias, eps, true); });
  blaming("layer_norm", [&] { check_known("eps", eps, zero_or_more); });
  return op(x, weight, bias, eps, out);
}

Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Tensor& weight, const Tensor& bias, const Tensor& eps,
                  Out out) {
  static const Composite op("group_norm", [](const Tensor& x, std::int64_t groups, const Tensor& weight,
                                             const Tensor& bias, const Tensor& eps) {
    const DType dtype = floating_dtype("x", x);
    check(groups > 0 && channels_of(x) % groups == 0, ErrorKind::shape,
          "num_groups must be positive and divide the channels, got ", groups, " for x of shape ", x.shape());
    const Dims grouped = spliced(x.shape(), 1, 2, {groups, x.shape(1) / groups});
    const Tensor rows = standardized(primitive::reshape(working(x), grouped), eps, axis_range(2, grouped.size()), true);
    return convert(channel_affine(primitive::reshape(rows, x.shape()), weight, bias), dtype);
  });
  blaming("group_norm", [&] { check_known("eps", eps, zero_or_more); });
  return op(x, num_groups, weight, bias, eps, out);
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                  const Tensor& bias, bool training, const Tensor& momentum, const Tensor& eps, Out out) {
  static const ChannelNorm op("batch_norm", true);
  return op(x, running_mean, running_var, weight, bias, training, momentum, eps, out);
}

Tensor instance_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                     const Tensor& bias, bool use_input_stats, const Tensor& momentum, const Tensor& eps, Out out) {
  static const ChannelNorm op("instance_norm", false);
  return op(x, running_mean, running_var, weight, bias, use_input_stats, momentum, eps, out);
}

Tensor normalize(const Tensor& x, double p, const Axes& axis, const Tensor& eps, Out out) {
  static const Composite op("normalize", [](const Tensor& x, double p, const Axes& axis, const Tensor& eps) {
    const DType dtype = floating_dtype("x", x);
    check(p > 0, ErrorKind::value, "p must be greater than 0, got ", p);
    return convert(unit_rows(working(x), p, axis.normalized(x.ndim()), eps), dtype);
  });
  blaming("normalize", [&] { check_known("eps", eps, zero_or_more); });
  return op(x, p, axis, eps, out);
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, std::int64_t axis, const Tensor& eps, Out out) {
  static const Composite op(
      "cosine_similarity", [](const Tensor& x1, const Tensor& x2, std::int64_t axis, const Tensor& eps) {
        floating_dtype("x1", x1);
        floating_dtype("x2", x2);
        const DType dtype = promoted({x1, x2}, Domain::floating);
        const auto [a, b] = broadcast_pair(working(convert(x1, dtype)), working(convert(x2, dtype)));
        const Dims axes = single_axis(a, axis);
        const Tensor cosine = row_sum(unit_rows(a, 2, axes, eps) * unit_rows(b, 2, axes, eps), axes);
        return reduced(convert(cosine, dtype), axes, false);
      });
  blaming("cosine_similarity", [&] { check_known("eps", eps, zero_or_more); });
  return op(x1, x2, axis, eps, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands affine(const Dims& s) { return {{s}, {{last(s)}}, {{last(s)}}}; }
static Operands per_channel(const Dims& s) { return {{s}, {{channels(s)}}, {{channels(s)}}}; }

static Operands with_statistics(const Dims& s) {
  return {{s}, {{channels(s)}}, {{channels(s)}, above_zero}, {{channels(s)}}};
}

static Tensor in_groups(const SampleCall& x) {
  return group_norm(x[0], x[1].size() % 3 == 0 ? 3 : 1, x[1], x[2], 0.1, x.out);
}

/// The running statistics after a step of training.
static Tensor running_statistics(const SampleCall& x) {
  const Tensors statistics{ones_like(x[1]), ones_like(x[1])};
  batch_norm(x[0], statistics[0], statistics[1], x[1], x[2], true, 0.25);
  return stack(statistics, 0, x.out);
}

static const StatedSamples stated([](Sampler& sample) {
  sample("rms_norm", with_vector, norm, {{"eps", 1e-6}});
  sample("layer_norm", affine, normalized);
  sample("group_norm", per_channel, normalized, in_groups);
  sample("batch_norm:training", per_channel, normalized,
         {{"running_mean", absent}, {"running_var", absent}, {"training", true}, {"eps", 0.1}});
  sample("batch_norm:running", per_channel, cancelling, running_statistics);
  sample("batch_norm:inference", with_statistics, cancelling, {{"running_mean", OperandAt{1}}, {"bias", OperandAt{1}}});
  sample("instance_norm", per_channel, normalized, {{"weight", OperandAt{1}}, {"bias", OperandAt{2}}, {"eps", 0.1}});
  sample("normalize", {small}, norm, {{"axis", -1}, {"eps", 0.1}});
  sample("cosine_similarity", {small, small}, normalized, {{"axis", -1}, {"eps", 0.1}});
});

}  // namespace onefold::sampling
