#include "onefold/ops/optim.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_set>

#include "core/tensor_state.h"
#include "onefold/operator.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/norm.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"

namespace onefold::optim {

using namespace ops;

namespace {

constexpr Interval one_or_more{1, HUGE_VAL, "at least 1"};

/// A parameter, and what it takes to bring the other arguments to the dtype that its step computes in.
class Parameter {
 public:
  explicit Parameter(const Tensor& param) : dtype_(floating_dtype("param", param)), value_(working(param)) {}

  /// rate * param, but 0 for a rate of 0, so that an infinite parameter stays as it is.
  Tensor decay(const Tensor& rate) const { return rate * where(rate == 0, 0, value_); }
  Tensor less(const Tensor& change) const { return convert(value_ - change, dtype_); }

  Tensor alike(const char* name, const Tensor& x) const {
    floating_dtype(name, x);
    check(x.shape() == value_.shape(), ErrorKind::shape, name, " must have the shape of param, ", value_.shape(),
          ", got ", x.shape());
    return convert(x, value_.dtype());
  }
  Tensor setting(const char* name, const Tensor& x) const { return scalar(name, x, value_.dtype()); }
  Tensor rate(const char* name, const Tensor& x, const Interval& interval = zero_or_more) const {
    return inside(setting(name, x), interval);
  }

 private:
  DType dtype_;
  Tensor value_;
};

/// Outside a recording, the engine finds this overlap as it does any other.
void check_distinct(std::span<const Tensor> written) {
  if (!is_recording()) return;
  std::unordered_set<const TensorState*> seen;
  for (const Tensor& x : written) {
    check(seen.insert(&x.state()).second, ErrorKind::value, "two outputs must not overlap, got one tensor twice");
  }
}

Tensors sgd_step(std::span<const Tensor> in, Attributes attributes) {
  const auto& [param, grad, buffer, step] = std::tie(in[0], in[1], in[2], in[3]);
  const Parameter p(param);
  const Tensor lr = p.rate("lr", in[4]);
  const Tensor momentum = p.rate("momentum", in[5]);
  const Tensor dampening = p.setting("dampening", in[6]);
  const Tensor g = p.alike("grad", grad) + p.decay(p.rate("weight_decay", in[7]));
  if (!buffer.defined()) return {p.less(lr * g)};

  const Tensor starts = step.defined() ? (momentum == 0) | (p.setting("step", step) == 1) : momentum == 0;
  const Tensor velocity = where(starts, g, momentum * p.alike("momentum_buffer", buffer) + (1 - dampening) * g);
  const bool nesterov = attributes[0] != 0;
  return {p.less(lr * (nesterov ? g + momentum * velocity : velocity)), convert(velocity, buffer.dtype())};
}

/// Unlike `log` and its kin, this leaves a number its 64 bits.
template <Primitive Which>
Tensor of_setting(const Tensor& x) {
  return number_if_all_are({x}, of_one<Which>(x));
}

/// 1 - beta^step. Subtracting would leave few digits of it in float32, where beta is near 1.
Tensor bias_correction(const Tensor& beta, const Tensor& step) {
  return -of_setting<Primitive::expm1>(step * of_setting<Primitive::log>(beta));
}

/// A tensor is checked where the host can read it. A check in the kernel would slow each step of `Adam` and its kin,
/// whose own count is always in range.
void check_step(const Tensor& step) {
  const bool is_readable = step.defined() && !step.is_number() && open_traces() == 0 && !step.is_traced() &&
                           step.device().is_cpu() && step.ndim() == 0 && !is_complex(step.dtype());
  check_known("step", is_readable ? Tensor(step.item<double>()) : step, one_or_more);
}

void check_rates(std::span<const Tensor> written, const Tensor& lr, const Tensor& eps, const Tensor& weight_decay) {
  check_known("lr", lr, zero_or_more);
  check_known("eps", eps, zero_or_more);
  check_known("weight_decay", weight_decay, zero_or_more);
  check_distinct(written);
}

Tensor averaged(const Tensor& rate, const Tensor& past, const Tensor& present) {
  return rate * past + (1 - rate) * present;
}

/// The rate goes in first, since the square alone may overflow.
Tensor averaged_square(const Tensor& rate, const Tensor& past, const Tensor& present) {
  return rate * past + (1 - rate) * present * present;
}

/// The largest relative error of rounding to `dtype`.
double rounding_of(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? 0x1p-11 : 0x1p-8;
  return dtype == DType::float32 ? 0x1p-24 : 0x1p-53;
}

/// Adam's inputs end with these: step, lr, beta1, beta2, eps and weight_decay.
constexpr std::size_t adam_settings = 6;

/// AMSGrad has one more tensor of state before the settings.
Tensors adam_update(std::span<const Tensor> in, bool decoupled) {
  const auto& [param, grad, exp_avg, exp_avg_sq] = std::tie(in[0], in[1], in[2], in[3]);
  const std::span<const Tensor> settings = in.last(adam_settings);
  const Parameter p(param);
  const Tensor step = p.setting("step", settings[0]);
  const Tensor lr = p.rate("lr", settings[1]);
  const Tensor beta1 = p.rate("beta1", settings[2], zero_to_below_one);
  const Tensor beta2 = p.rate("beta2", settings[3], zero_to_below_one);
  const Tensor eps = p.rate("eps", settings[4]);
  const Tensor decay = p.rate("weight_decay", settings[5]);

  const Tensor g = decoupled ? p.alike("grad", grad) : p.alike("grad", grad) + p.decay(decay);
  const Tensor average = averaged(beta1, p.alike("exp_avg", exp_avg), g);
  Tensor squares = averaged_square(beta2, p.alike("exp_avg_sq", exp_avg_sq), g);
  Tensors written{{}, convert(average, exp_avg.dtype()), convert(squares, exp_avg_sq.dtype())};
  if (in.size() > 4 + adam_settings) {
    squares = maximum(p.alike("max_exp_avg_sq", in[4]), squares);
    written.push_back(convert(squares, in[4].dtype()));
  }
  const Tensor size = sqrt(squares) * (1 / of_setting<Primitive::sqrt>(bias_correction(beta2, step))) + eps;
  const Tensor change = lr / bias_correction(beta1, step) * (average / size);
  written[0] = p.less(decoupled ? change + p.decay(lr * decay) : change);
  return written;
}

template <bool Decoupled>
Tensors adam_step(std::span<const Tensor> in, Attributes /*attributes*/) {
  return adam_update(in, Decoupled);
}

Tensors amsgrad_step(std::span<const Tensor> in, Attributes attributes) { return adam_update(in, attributes[0] != 0); }

void run_adam(const Operator& op, std::span<const Tensor> in, std::span<Tensor> written, Attributes attributes = {}) {
  const std::span<const Tensor> settings = in.last(adam_settings);
  blaming(op.name(), [&] {
    check_step(settings[0]);
    check_known("beta1", settings[2], zero_to_below_one);
    check_known("beta2", settings[3], zero_to_below_one);
    check_rates(written, settings[1], settings[4], settings[5]);
  });
  op.call(in, attributes, written);
}

Tensors adadelta_step(std::span<const Tensor> in, Attributes /*attributes*/) {
  const auto& [param, grad, square_avg, acc_delta] = std::tie(in[0], in[1], in[2], in[3]);
  const Parameter p(param);
  const Tensor rho = p.rate("rho", in[5], zero_to_one);
  const Tensor eps = p.rate("eps", in[6]);
  const Tensor g = p.alike("grad", grad) + p.decay(p.rate("weight_decay", in[7]));
  const Tensor squares = averaged_square(rho, p.alike("square_avg", square_avg), g);
  const Tensor past = p.alike("acc_delta", acc_delta);
  const Tensor delta = sqrt(past + eps) / sqrt(squares + eps) * g;
  return {p.less(p.rate("lr", in[4]) * delta), convert(squares, square_avg.dtype()),
          convert(averaged_square(rho, past, delta), acc_delta.dtype())};
}

Tensors rmsprop_step(std::span<const Tensor> in, Attributes /*attributes*/) {
  const auto& [param, grad, square_avg, grad_avg, buffer] = std::tie(in[0], in[1], in[2], in[3], in[4]);
  const Parameter p(param);
  const Tensor alpha = p.rate("alpha", in[6], zero_to_one);
  const Tensor g = p.alike("grad", grad) + p.decay(p.rate("weight_decay", in[8]));
  Tensor spread = averaged_square(alpha, p.alike("square_avg", square_avg), g);
  Tensors written{{}, convert(spread, square_avg.dtype())};
  if (grad_avg.defined()) {
    const Tensor average = averaged(alpha, p.alike("grad_avg", grad_avg), g);
    // Under a steady gradient the variance sinks below the rounding of the state, and the difference may be negative.
    const Tensor least = alpha * std::max(rounding_of(square_avg.dtype()), rounding_of(g.dtype())) * spread;
    const Tensor variance = spread - average * average;
    spread = where(variance > least, variance, least);
    written.push_back(convert(average, grad_avg.dtype()));
  }
  Tensor change = g / (sqrt(spread) + p.rate("eps", in[7]));
  if (buffer.defined()) {
    change = p.rate("momentum", in[9]) * p.alike("momentum_buffer", buffer) + change;
    written.push_back(convert(change, buffer.dtype()));
  }
  written[0] = p.less(p.rate("lr", in[5]) * change);
  return written;
}

/// From (grads..., max_norm) to (clipped grads..., norm).
Tensors clipped(std::span<const Tensor> in, Attributes attributes) {
  const auto order = std::bit_cast<double>(attributes[0]);
  check(order > 0, ErrorKind::value, "norm_type must be greater than 0, got ", order);
  const std::span<const Tensor> grads = in.first(in.size() - 1);
  DType dtype = DType::float32;
  Tensors norms;
  for (const Tensor& grad : grads) {
    dtype = promote_types(dtype, floating_dtype("each gradient", grad));
    if (grad.size() > 0) norms.push_back(linalg::vector_norm(working(grad), all_axes, false, order));
  }
  const Tensor norm = convert(norms.empty() ? 0 : linalg::vector_norm(stack(norms), all_axes, false, order), dtype);
  const Tensor factor = minimum(inside(scalar("max_norm", in.back(), dtype), zero_or_more) / (norm + 1e-6), 1);
  Tensors results;
  for (const Tensor& grad : grads) {
    const Tensor x = working(grad);
    results.push_back(convert(x * convert(factor, x.dtype()), grad.dtype()));
  }
  results.push_back(norm);
  return results;
}

}  // namespace

void sgd(const Tensor& param, const Tensor& grad, const Tensor& momentum_buffer, const Tensor& step, const Tensor& lr,
         const Tensor& momentum, const Tensor& dampening, const Tensor& weight_decay, bool nesterov) {
  static const Operator op("sgd", sgd_step);
  std::array tensors{param, momentum_buffer};
  const std::span<Tensor> written(tensors.data(), momentum_buffer.defined() ? 2 : 1);
  blaming("sgd", [&] {
    check_step(step);
    check_known("lr", lr, zero_or_more);
    check_known("momentum", momentum, zero_or_more);
    check_known("weight_decay", weight_decay, zero_or_more);
    check(momentum_buffer.defined() || known_value(momentum) == 0, ErrorKind::value,
          "momentum_buffer must be given unless momentum is the number 0");
    if (nesterov) {
      // A tensor has no value here, so a valid number takes its place.
      check_known(momentum.is_number() ? momentum : 1, dampening.is_number() ? dampening : 0,
                  [](double mass, double loss) {
                    check(mass != 0 && loss == 0, ErrorKind::value, "nesterov needs momentum, and no dampening");
                  });
    }
    check_distinct(written);
  });
  const std::int64_t attributes[] = {nesterov ? 1 : 0};
  op.call(std::array{param, grad, momentum_buffer, step, lr, momentum, dampening, weight_decay}, attributes, written);
}

void adam(const Tensor& param, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq, const Tensor& step,
          const Tensor& lr, const Tensor& beta1, const Tensor& beta2, const Tensor& eps, const Tensor& weight_decay) {
  static const Operator op("adam", adam_step<false>);
  std::array written{param, exp_avg, exp_avg_sq};
  run_adam(op, std::array{param, grad, exp_avg, exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay}, written);
}

void adamw(const Tensor& param, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq, const Tensor& step,
           const Tensor& lr, const Tensor& beta1, const Tensor& beta2, const Tensor& eps, const Tensor& weight_decay) {
  static const Operator op("adamw", adam_step<true>);
  std::array written{param, exp_avg, exp_avg_sq};
  run_adam(op, std::array{param, grad, exp_avg, exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay}, written);
}

void amsgrad(const Tensor& param, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq,
             const Tensor& max_exp_avg_sq, const Tensor& step, const Tensor& lr, const Tensor& beta1,
             const Tensor& beta2, const Tensor& eps, const Tensor& weight_decay, bool decoupled) {
  static const Operator op("amsgrad", amsgrad_step);
  std::array written{param, exp_avg, exp_avg_sq, max_exp_avg_sq};
  const std::int64_t attributes[] = {decoupled ? 1 : 0};
  run_adam(op, std::array{param, grad, exp_avg, exp_avg_sq, max_exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay},
           written, attributes);
}

void adadelta(const Tensor& param, const Tensor& grad, const Tensor& square_avg, const Tensor& acc_delta,
              const Tensor& lr, const Tensor& rho, const Tensor& eps, const Tensor& weight_decay) {
  static const Operator op("adadelta", adadelta_step);
  std::array written{param, square_avg, acc_delta};
  blaming("adadelta", [&] {
    check_known("rho", rho, zero_to_one);
    check_rates(written, lr, eps, weight_decay);
  });
  op.call(std::array{param, grad, square_avg, acc_delta, lr, rho, eps, weight_decay}, {}, written);
}

void rmsprop(const Tensor& param, const Tensor& grad, const Tensor& square_avg, const Tensor& grad_avg,
             const Tensor& momentum_buffer, const Tensor& lr, const Tensor& alpha, const Tensor& eps,
             const Tensor& weight_decay, const Tensor& momentum) {
  static const Operator op("rmsprop", rmsprop_step);
  Tensors written{param, square_avg};
  if (grad_avg.defined()) written.push_back(grad_avg);
  if (momentum_buffer.defined()) written.push_back(momentum_buffer);
  blaming("rmsprop", [&] {
    check_known("alpha", alpha, zero_to_one);
    check_known("momentum", momentum, zero_or_more);
    check(momentum_buffer.defined() || known_value(momentum) == 0, ErrorKind::value,
          "momentum_buffer must be given unless momentum is the number 0");
    check_rates(written, lr, eps, weight_decay);
  });
  op.call(std::array{param, grad, square_avg, grad_avg, momentum_buffer, lr, alpha, eps, weight_decay, momentum}, {},
          written);
}

Tensor clip_grad_norm(const Tensors& grads, const Tensor& max_norm, double norm_type) {
  static const Operator op("clip_grad_norm", clipped);
  blaming("clip_grad_norm", [&] {
    check_known("max_norm", max_norm, zero_or_more);
    check_distinct(grads);
  });
  Tensors inputs = grads;
  Tensors outputs = grads;
  inputs.push_back(max_norm);
  outputs.emplace_back();
  const std::int64_t attributes[] = {std::bit_cast<std::int64_t>(norm_type)};
  op.call(inputs, attributes, outputs);
  return outputs.back();
}

}  // namespace onefold::optim

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  const Argument step{"step", 3}, lr{"lr", 0.5}, decay{"weight_decay", 0.1}, momentum{"momentum", 0.9};
  sample("optim.sgd", {small, small, small}, cancelling,
         {step, lr, decay, momentum, {"dampening", 0}, {"nesterov", true}});
  sample("optim.adam", {small, small, small, above_zero}, cancelling, {step, lr, decay});
  sample("optim.adamw", {small, small, small, above_zero}, cancelling, {step, lr});
  sample("optim.amsgrad", {small, small, small, above_zero, above_zero}, cancelling, {step, lr});
  sample("optim.adadelta", {small, small, above_zero, above_zero}, cancelling);
  sample("optim.rmsprop", {small, small, above_zero, small}, cancelling,
         {{"grad_avg", absent}, lr, {"alpha", 0.9}, decay, momentum});
  sample("optim.clip_grad_norm", {wide, small}, cancelling, {{"max_norm", 50}});
});

}  // namespace onefold::sampling
