#include "onefold/ops/optim.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_set>

#include "onefold/operator.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/norm.h"
#include "ops/accumulation.h"
#include "ops/broadcasting.h"
#include "ops/hyperparameters.h"

namespace onefold::optim {

using namespace ops;

namespace {

constexpr Interval one_or_more{1, HUGE_VAL, "at least 1"};
constexpr Interval zero_to_below_one{0, 1, "in [0, 1)", true, false};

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
  const Tensor lr = p.setting("lr", in[4]);
  const Tensor momentum = p.setting("momentum", in[5]);
  const Tensor dampening = p.setting("dampening", in[6]);
  const Tensor g = p.alike("grad", grad) + p.decay(p.setting("weight_decay", in[7]));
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

template <bool Decoupled>
Tensors adam_step(std::span<const Tensor> in, Attributes /*attributes*/) {
  const auto& [param, grad, exp_avg, exp_avg_sq] = std::tie(in[0], in[1], in[2], in[3]);
  const Parameter p(param);
  const Tensor step = p.setting("step", in[4]);
  const Tensor lr = p.setting("lr", in[5]);
  const Tensor beta1 = p.setting("beta1", in[6]);
  const Tensor beta2 = p.setting("beta2", in[7]);
  const Tensor eps = p.setting("eps", in[8]);
  const Tensor decay = p.setting("weight_decay", in[9]);

  const Tensor g = Decoupled ? p.alike("grad", grad) : p.alike("grad", grad) + p.decay(decay);
  const Tensor average = beta1 * p.alike("exp_avg", exp_avg) + (1 - beta1) * g;
  const Tensor squares = beta2 * p.alike("exp_avg_sq", exp_avg_sq) + (1 - beta2) * g * g;
  const Tensor size = sqrt(squares) * (1 / of_setting<Primitive::sqrt>(bias_correction(beta2, step))) + eps;
  const Tensor change = lr / bias_correction(beta1, step) * (average / size);
  return {p.less(Decoupled ? change + p.decay(lr * decay) : change), convert(average, exp_avg.dtype()),
          convert(squares, exp_avg_sq.dtype())};
}

void run_adam(const Operator& op, const std::array<Tensor, 10>& in) {
  std::array written{in[0], in[2], in[3]};
  blaming(op.name(), [&] {
    check_known("step", in[4], one_or_more);
    check_known("lr", in[5], zero_or_more);
    check_known("beta1", in[6], zero_to_below_one);
    check_known("beta2", in[7], zero_to_below_one);
    check_known("eps", in[8], zero_or_more);
    check_known("weight_decay", in[9], zero_or_more);
    check_distinct(written);
  });
  op.call(in, {}, written);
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
  const Tensor factor = minimum(scalar("max_norm", in.back(), dtype) / (norm + 1e-6), 1);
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
    check_known("step", step, one_or_more);
    check_known("lr", lr, zero_or_more);
    check_known("momentum", momentum, zero_or_more);
    check_known("weight_decay", weight_decay, zero_or_more);
    check(momentum_buffer.defined() || known_value(momentum) == 0, ErrorKind::value,
          "momentum_buffer must be given unless momentum is the number 0");
    check(!nesterov || (known_value(momentum) != 0 && known_value(dampening).value_or(0) == 0), ErrorKind::value,
          "nesterov needs momentum, and no dampening");
    check_distinct(written);
  });
  const std::int64_t attributes[] = {nesterov ? 1 : 0};
  op.call(std::array{param, grad, momentum_buffer, step, lr, momentum, dampening, weight_decay}, attributes, written);
}

void adam(const Tensor& param, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq, const Tensor& step,
          const Tensor& lr, const Tensor& beta1, const Tensor& beta2, const Tensor& eps, const Tensor& weight_decay) {
  static const Operator op("adam", adam_step<false>);
  run_adam(op, {param, grad, exp_avg, exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay});
}

void adamw(const Tensor& param, const Tensor& grad, const Tensor& exp_avg, const Tensor& exp_avg_sq, const Tensor& step,
           const Tensor& lr, const Tensor& beta1, const Tensor& beta2, const Tensor& eps, const Tensor& weight_decay) {
  static const Operator op("adamw", adam_step<true>);
  run_adam(op, {param, grad, exp_avg, exp_avg_sq, step, lr, beta1, beta2, eps, weight_decay});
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
