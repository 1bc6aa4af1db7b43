#include "onefold/control_flow.h"
#include "onefold/ops/activation.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/sequences.h"
#include "ops/networks/lengths.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

struct Cell {
  std::int64_t gates;
  /// The next state, whose first part is the output, from what the input and that part give to each gate.
  Tensors (*step)(const Tensors& of_input, const Tensors& of_hidden, const Tensors& state);
};

Tensors lstm_step(const Tensors& of_input, const Tensors& of_hidden, const Tensors& state) {
  const auto gate = [&](int i) { return of_input[i] + of_hidden[i]; };
  const Tensor cell = sigmoid(gate(1)) * state[1] + sigmoid(gate(0)) * tanh(gate(2));
  return {sigmoid(gate(3)) * tanh(cell), cell};
}

Tensors gru_step(const Tensors& of_input, const Tensors& of_hidden, const Tensors& state) {
  const Tensor candidate = tanh(of_input[2] + sigmoid(of_input[0] + of_hidden[0]) * of_hidden[2]);
  return {candidate + sigmoid(of_input[1] + of_hidden[1]) * (state[0] - candidate)};
}

struct Weights {
  Tensor matrix;
  Tensor bias;
};

void check_shapes(const Cell& cell, const Tensor& x, const Weights& input, const Weights& hidden) {
  check(x.ndim() >= 2, ErrorKind::shape, "x must be [T, batch..., in], got shape ", x.shape());
  check(hidden.matrix.ndim() == 2 && hidden.matrix.shape(0) == cell.gates * hidden.matrix.shape(1), ErrorKind::shape,
        "weight_hh must be [", cell.gates, " * H, H], got shape ", hidden.matrix.shape());
  const std::int64_t rows = hidden.matrix.shape(0);
  check(input.matrix.shape() == Dims{rows, x.shape(-1)}, ErrorKind::shape, "weight_ih must have shape ",
        Dims{rows, x.shape(-1)}, ", got ", input.matrix.shape());
  for (const Tensor& bias : {input.bias, hidden.bias}) {
    if (bias.defined())
      check(bias.shape() == Dims{rows}, ErrorKind::shape, "each bias must have shape [", rows, "], got ", bias.shape());
  }
}

/// The output, and then the last state.
Tensors recurred(const Cell& cell, const Tensor& x, const Weights& input, const Weights& hidden, Tensors state,
                 const Tensor& lengths, bool reverse) {
  const DType dtype = promote_types(floating_dtype("x", x), promoted({input.matrix, hidden.matrix}, Domain::floating));
  check_shapes(cell, x, input, hidden);
  const auto prepared = [&](const Tensor& t) { return t.defined() ? working(real_as(t, dtype)) : t; };
  const std::int64_t width = hidden.matrix.shape(1);
  const Dims batch = sizes_of(x.shape(), 1, x.ndim() - 1);
  const Dims shape = spliced(batch, batch.size(), batch.size(), {width});
  for (Tensor& part : state) {
    if (!part.defined()) part = 0;
    check(broadcasts_to(part.shape(), shape), ErrorKind::shape, "each state must broadcast to shape ", shape, ", got ",
          part.shape());
    part = stretched(prepared(part), shape);
  }

  Tensor is_running;
  if (lengths.defined())
    is_running =
        numbered(x.shape(0), x.ndim() - 1) < expand_dims(checked_lengths("lengths", lengths, batch, x.shape(0)), -1);
  // Padding may hold NaN, which would reach the gradients.
  Tensors inputs{
      linear(prepared(lengths.defined() ? where(is_running, x, 0) : x), prepared(input.matrix), prepared(input.bias))};
  if (lengths.defined()) inputs.push_back(is_running);

  const Tensor matrix = prepared(hidden.matrix), bias = prepared(hidden.bias);
  const auto by_gate = [&](const Tensor& all) { return split(all, std::vector<std::int64_t>(cell.gates, width), -1); };
  const auto step = [&](const Tensors& old, const Tensors& now) -> Scanned {
    Tensors next = cell.step(by_gate(now[0]), by_gate(linear(old[0], matrix, bias)), old);
    if (!lengths.defined()) return {next, {next[0]}};
    const Tensor output = where(now[1], next[0], 0);
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(now[1], next[i], old[i]);
    return {next, {output}};
  };
  auto [last, results] = scan(step, state, inputs, {.length = std::nullopt, .reverse = reverse});
  results.insert(results.end(), last.begin(), last.end());
  for (Tensor& result : results) result = convert(result, dtype);
  return results;
}

}  // namespace

std::array<Tensor, 3> lstm(const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh, const Tensor& bias_ih,
                           const Tensor& bias_hh, const Tensor& hidden, const Tensor& cell, const Tensor& lengths,
                           bool reverse) {
  static const Operator op("lstm", [](std::span<const Tensor> in, Attributes reverse) {
    return recurred({4, lstm_step}, in[0], {in[1], in[3]}, {in[2], in[4]}, {in[5], in[6]}, in[7], reverse[0] != 0);
  });
  std::array<Tensor, 3> results;
  op.call(Tensors{x, weight_ih, weight_hh, bias_ih, bias_hh, hidden, cell, lengths},
          std::array<std::int64_t, 1>{reverse}, results);
  return results;
}

std::array<Tensor, 2> gru(const Tensor& x, const Tensor& weight_ih, const Tensor& weight_hh, const Tensor& bias_ih,
                          const Tensor& bias_hh, const Tensor& hidden, const Tensor& lengths, bool reverse) {
  static const Operator op("gru", [](std::span<const Tensor> in, Attributes reverse) {
    return recurred({3, gru_step}, in[0], {in[1], in[3]}, {in[2], in[4]}, {in[5]}, in[6], reverse[0] != 0);
  });
  std::array<Tensor, 2> results;
  op.call(Tensors{x, weight_ih, weight_hh, bias_ih, bias_hh, hidden, lengths}, std::array<std::int64_t, 1>{reverse},
          results);
  return results;
}

}  // namespace onefold

namespace onefold::sampling {

template <std::int64_t Gates>
static Operands layer(const Dims& s) {
  return {{{last(s) % 7, rows(s), 3}, unit}, {{Gates * 2, 3}, unit}, {{Gates * 2, 2}, unit}, {{Gates * 2}, unit}};
}

static const StatedSamples stated([](Sampler& sample) {
  sample("lstm", layer<4>, cancelling);
  sample("gru", layer<3>, cancelling, {{"reverse", true}});
});

}  // namespace onefold::sampling
