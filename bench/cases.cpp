#include "cases.h"

#include <cmath>

namespace of = onefold;
using of::Tensor;
using of::Tensors;

namespace bench {
namespace {

Tensor swiglu(const Tensor& a, const Tensor& b) { return silu(a) * b; }

Tensors adamw(Tensor weight, Tensor mean, Tensor mean_square, const Tensor& gradient, const Tensor& step) {
  mean += 0.1 * (gradient - mean);
  mean_square += 0.001 * (square(gradient) - mean_square);
  const Tensor scale = sqrt(mean_square / (1 - of::pow(0.999, step))) + 1e-8;
  weight -= 1e-4 * weight + 0.01 / (1 - of::pow(0.9, step)) * mean / scale;
  return {weight, mean, mean_square};
}

/// The compiled gradients of `function` by all of its arguments.
std::function<Tensors()> gradients(const of::Function& function, const Tensors& primals, const Tensor& cotangent) {
  const auto compiled =
      of::compile([=](const Tensors& at, const Tensor& given) { return of::vjp(function, at).pullback({given}); });
  return [=] { return compiled(primals, cotangent); };
}

}  // namespace

Tensor sample(const of::Dims& shape, float phase) {
  std::vector<float> values(shape.product());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = 2 + std::sin(static_cast<float>(i) + phase);
  return of::asarray(values, shape);
}

std::vector<Case> cases(std::int64_t rows, std::int64_t columns) {
  constexpr int head = 128;
  const Tensor x = sample({rows, columns});
  const Tensor y = sample(x.shape(), 1);
  const Tensor weight = sample({columns}, 2);
  const Tensor bias = sample({columns});
  const Tensor per_row = sample({rows});
  const Tensor per_diagonal = sample({std::min(rows, columns)});
  const Tensor heads = sample({rows, columns / head, head});
  const Tensor cos = sample({rows, 1, head / 2});
  const Tensor sin = sample(cos.shape(), 1);
  const Tensors state{sample(x.shape()), sample(x.shape()), sample(x.shape())};

  const auto diagonal = [](const Tensors& at) { return Tensors{diag(at[0])}; };
  const auto norm = [](const Tensors& at) { return Tensors{p_norm(at[0], 2.5)}; };
  const auto normalized = [](const Tensors& at) { return Tensors{layer_norm(at[0], at[1], at[2])}; };
  return {
      {"divide", [=] { return Tensors{divide(x, weight)}; }},
      {"less", [=] { return Tensors{less(x, y)}; }},
      {"diag_grad", gradients(diagonal, {x}, per_diagonal)},
      {"norm2", [=] { return Tensors{p_norm(x, 2)}; }},
      {"norm2.5", [=] { return norm({x}); }},
      {"norm2.5_grad", gradients(norm, {x}, per_row)},
      {"rotary", [=] { return Tensors{rotary_embedding(heads, cos, sin)}; }},
      {"rms_norm", [=] { return Tensors{rms_norm(x, weight, 1e-5)}; }},
      {"layer_norm", [=] { return Tensors{layer_norm(x, weight, bias)}; }},
      {"layer_norm_grad", gradients(normalized, {x, weight, bias}, y)},
      {"softmax", [=] { return Tensors{softmax(x)}; }},
      {"swiglu", [=, fused = of::compile(swiglu)] { return Tensors{fused(x, y)}; }},
      {"column_sum", [=] { return Tensors{sum(x, 0)}; }},
      {"adamw", [=, fused = of::compile(adamw)] { return fused(state[0], state[1], state[2], x, 10.0); }},
  };
}

}  // namespace bench
