#include "onefold/ops/loss.h"

#include <numbers>

#include "onefold/ops/activation.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/math.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/loss_terms.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// The operands of a loss that has a term for each element, in the dtype that it computes in.
struct Pair {
  Pair(const Tensor& input, const Tensor& given) {
    floating_dtype("input", input);
    dtype = promoted({input, given}, Domain::floating);
    x = working(convert(input, dtype));
    target = fitted("target", given, x);
  }

  /// A total may fit where one of its terms does not.
  Tensor difference(Total total) const { return total == Total::none ? x - target : widened(x) - widened(target); }

  Tensor result(const Tensor& terms, Total total, const Tensor& weight = {}) const {
    return total_of(weight.defined() ? weighted(fitted("weight", weight, x), terms) : terms, total, dtype);
  }

  DType dtype;
  Tensor x;
  Tensor target;
};

/// A difference, split at a threshold. The part that does not apply is 0, so neither spoils the other's gradient.
struct Split {
  Split(const Tensor& difference, const Tensor& threshold)
      : is_near(abs(difference) < threshold),
        near(where(is_near, difference, 0)),
        beyond(where(is_near, 0, abs(difference) - 0.5 * threshold)) {}

  Tensor is_near;
  Tensor near;
  Tensor beyond;
};

/// NaN passes, and shows in the result.
Tensor probability(const Tensor& x, Requirement requirement) { return checked(x, (x < 0) | (x > 1), requirement); }

constexpr double lowest_log = -100;

Tensor floored_log(const Tensor& x) { return where(x == 0, lowest_log, maximum(log(where(x == 0, 1, x)), lowest_log)); }
Tensor floored_log_of_rest(const Tensor& x) { return where(x == 1, lowest_log, log1p(-where(x == 1, 0, x))); }

/// At 0 and 1 the derived gradient would be 0, and a saturated output would never recover.
Tensor binary_terms(const Tensor& x, const Tensor& target) {
  static const Composite op(
      "binary_cross_entropy_terms",
      [](const Tensor& x, const Tensor& target) {
        return (target - 1) * floored_log_of_rest(x) - target * floored_log(x);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x, const Tensor& target) {
        const Tensor spread = maximum(x * (1 - x), 1e-12);
        return Tensors{gradient * ((x - target) / spread), gradient * (floored_log_of_rest(x) - floored_log(x))};
      });
  return op(x, target);
}

Tensor with_logits_of(const Tensor& input, const Tensor& target, const Tensor& weight, Total total,
                      const Tensor& pos_weight) {
  const Pair pair(input, target);
  const Tensor positive = pos_weight.defined() ? fitted("pos_weight", pos_weight, pair.x) * pair.target : pair.target;
  const Tensor negative = 1 - pair.target;
  // Both softplus terms are log1p(exp(-|x|)), and the one on the wrong side of 0 adds |x|.
  const Tensor size = where(pair.x < 0, -pair.x, pair.x);
  const Tensor wrong_side = weighted(where(pair.x < 0, positive, negative), size);
  return pair.result(wrong_side + (positive + negative) * log1p(exp(-size)), total, weight);
}

Tensor poisson_of(const Tensor& input, const Tensor& target, bool log_input, bool full, const Tensor& eps,
                  Total total) {
  const Pair pair(input, target);
  const Tensor log_rate = log_input ? pair.x : log(pair.x + scalar("eps", eps, pair.x.dtype()));
  const Tensor terms = (log_input ? exp(pair.x) : pair.x) - weighted(pair.target, log_rate);
  if (!full) return pair.result(terms, total);
  const Tensor count = where(pair.target > 1, pair.target, 1);
  const Tensor stirling = count * (log(count) - 1) + 0.5 * (log(count) + std::log(2 * std::numbers::pi));
  return pair.result(terms + where(pair.target > 1, stirling, 0), total);
}

Tensor gaussian_of(const Tensor& input, const Tensor& target, const Tensor& var, bool full, const Tensor& eps,
                   Total total) {
  const Pair pair(input, target);
  const int last = input.ndim() - 1;
  const bool is_per_row = last >= 0 && var.shape() == sizes_of(input.shape(), 0, last);
  const Tensor unchecked =
      fitted("var", is_per_row ? primitive::reshape(var, kept_shape(input.shape(), {last})) : var, pair.x);
  const Tensor given = checked(unchecked, unchecked < 0, Requirement::nonnegative_variance);
  const Tensor least = scalar("eps", eps, given.dtype());
  const Tensor variance = where(given < least, given - stop_gradient(given) + least, given);
  const Tensor difference = pair.x - pair.target;
  const Tensor terms = 0.5 * log(variance) + 0.5 * difference * (difference / variance);
  return pair.result(full ? terms + 0.5 * std::log(2 * std::numbers::pi) : terms, total);
}

/// terms * base^gamma, where the terms vanish with the base. The derivatives of a low power alone overflow near 0, so
/// it is taken of base / base.
Tensor damped(const Tensor& terms, const Tensor& base, double gamma) {
  const Tensor vanishes = base == 0;
  const Tensor positive = where(vanishes, 1, base);
  const Tensor size = stop_gradient(positive);
  const Tensor power = gamma >= 2 ? pow(positive, gamma) : pow(size, gamma) * pow(positive / size, gamma);
  return terms * where(vanishes, 0, power);
}

Tensor focal_of(const Tensor& input, const Tensor& target, double alpha, double gamma, Total total) {
  check(alpha <= 1, ErrorKind::value, "alpha must be at most 1, got ", alpha);
  check(gamma >= 0, ErrorKind::value, "gamma must be at least 0, got ", gamma);
  const Pair pair(input, target);
  const Tensor t = probability(pair.target, Requirement::target_is_probability);
  Tensor terms = binary_cross_entropy_with_logits(pair.x, t, {}, "none");
  // The gates are flat from here on, and their slope of 0 must not meet an infinite term.
  const Tensor x = where(abs(pair.x) > 1000, stop_gradient(pair.x), pair.x);
  // Subtracting q from 1 would leave no digits of it for the easy cases.
  const Tensor missed = sigmoid(x) * (1 - t) + sigmoid(-x) * t;
  if (gamma != 0) terms = damped(terms, missed, gamma);
  return pair.result(alpha < 0 ? terms : terms * (alpha * t + (1 - alpha) * (1 - t)), total);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction, Out out) {
  static const Composite op("mse_loss", keeping_numbers([](const Tensor& input, const Tensor& target, Total total) {
                              const Pair pair(input, target);
                              return pair.result(square(pair.difference(total)), total);
                            }));
  return op(input, target, total_named("mse_loss", reduction), out);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction, Out out) {
  static const Composite op("l1_loss", keeping_numbers([](const Tensor& input, const Tensor& target, Total total) {
                              const Pair pair(input, target);
                              return pair.result(abs(pair.difference(total)), total);
                            }));
  return op(input, target, total_named("l1_loss", reduction), out);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction, const Tensor& beta,
                      Out out) {
  static const Composite op(
      "smooth_l1_loss", keeping_numbers([](const Tensor& input, const Tensor& target, Total total, const Tensor& beta) {
        const Pair pair(input, target);
        const Tensor difference = pair.difference(total);
        const Tensor width = convert(scalar("beta", beta, difference.dtype()), difference.dtype());
        const Split split(difference, width);
        return pair.result(0.5 * split.near * (split.near / where(width == 0, 1, width)) + split.beyond, total);
      }));
  blaming("smooth_l1_loss", [&] { check_known("beta", beta, zero_or_more); });
  return op(input, target, total_named("smooth_l1_loss", reduction), beta, out);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction, const Tensor& delta, Out out) {
  static const Composite op(
      "huber_loss", keeping_numbers([](const Tensor& input, const Tensor& target, Total total, const Tensor& delta) {
        const Pair pair(input, target);
        const Tensor difference = pair.difference(total);
        const Tensor width = convert(scalar("delta", delta, difference.dtype()), difference.dtype());
        const Split split(difference, width);
        return pair.result(0.5 * split.near * split.near + where(split.is_near, 0, width) * split.beyond, total);
      }));
  blaming("huber_loss", [&] { check_known("delta", delta, more_than_zero); });
  return op(input, target, total_named("huber_loss", reduction), delta, out);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight, std::string_view reduction,
                            Out out) {
  static const Composite op(
      "binary_cross_entropy",
      keeping_numbers([](const Tensor& input, const Tensor& target, const Tensor& weight, Total total) {
        const Pair pair(input, target);
        const Tensor terms = binary_terms(probability(pair.x, Requirement::input_is_probability),
                                          probability(pair.target, Requirement::target_is_probability));
        return pair.result(terms, total, weight);
      }));
  return op(input, target, weight, total_named("binary_cross_entropy", reduction), out);
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target, const Tensor& weight,
                                        std::string_view reduction, const Tensor& pos_weight, Out out) {
  constexpr const char* name = "binary_cross_entropy_with_logits";
  static const Composite op(name, keeping_numbers(with_logits_of));
  return op(input, target, weight, total_named(name, reduction), pos_weight, out);
}

Tensor sigmoid_focal_loss(const Tensor& input, const Tensor& target, double alpha, double gamma,
                          std::string_view reduction, Out out) {
  static const Composite op("sigmoid_focal_loss", keeping_numbers(focal_of));
  return op(input, target, alpha, gamma, total_named("sigmoid_focal_loss", reduction), out);
}

Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction, bool log_target, Out out) {
  static const Composite op(
      "kl_div", keeping_numbers([](const Tensor& input, const Tensor& target, Total total, bool log_target) {
        const Pair pair(input, target);
        const Tensor is_impossible = pair.target == (log_target ? -HUGE_VAL : 0);
        const Tensor share = log_target ? exp(pair.target) : pair.target;
        const Tensor logarithm =
            log_target ? where(is_impossible, 0, pair.target) : log(where(is_impossible, 1, pair.target));
        return pair.result(weighted(share, logarithm - pair.x), total);
      }));
  return op(input, target, total_named("kl_div", reduction, true), log_target, out);
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full, const Tensor& eps,
                        std::string_view reduction, Out out) {
  static const Composite op("poisson_nll_loss", keeping_numbers(poisson_of));
  blaming("poisson_nll_loss", [&] { check_known("eps", eps, zero_or_more); });
  return op(input, target, log_input, full, eps, total_named("poisson_nll_loss", reduction), out);
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var, bool full, const Tensor& eps,
                         std::string_view reduction, Out out) {
  static const Composite op("gaussian_nll_loss", keeping_numbers(gaussian_of));
  blaming("gaussian_nll_loss", [&] { check_known("eps", eps, zero_or_more); });
  return op(input, target, var, full, eps, total_named("gaussian_nll_loss", reduction), out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  constexpr ValueRange uncertain{0.0625, 0.9375};
  const Argument unreduced{"reduction", "none"};
  sample("mse_loss", {small, small}, rounded);
  sample("l1_loss", {small, small}, rounded, {{"reduction", "sum"}});
  sample("smooth_l1_loss", {small, small}, rounded, {unreduced, {"beta", 1.5}});
  sample("huber_loss", {small, small}, rounded, {{"delta", 1.5}});
  sample("binary_cross_entropy", {uncertain, probability}, cancelling, {unreduced});
  sample("binary_cross_entropy_with_logits", {small, probability}, cancelling, {unreduced, {"pos_weight", 2}});
  sample("sigmoid_focal_loss", {small, probability}, cancelling);
  sample("kl_div", {small, probability}, cancelling, {unreduced});
  sample("poisson_nll_loss", {small, above_zero}, cancelling, {unreduced, {"full", true}});
  sample("gaussian_nll_loss", {small, small, above_zero}, cancelling, {unreduced});
});

}  // namespace onefold::sampling
