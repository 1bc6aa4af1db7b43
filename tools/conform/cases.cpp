#include "cases.h"

#include <cmath>
#include <complex>
#include <limits>
#include <random>

#include "floats.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"

namespace onefold::conform {
namespace {

constexpr std::int64_t side = 16;  ///< Of the square on which each special value meets each other.

/// Unlike the standard distributions, this gives the same numbers everywhere.
double fraction(std::mt19937_64& random) { return std::ldexp(static_cast<double>(random() >> 11), -53); }

/// A quarter of floats are whole, which gives ties and zeros.
double draw(const ValueRange& values, DType dtype, std::mt19937_64& random) {
  const double low = is_unsigned(dtype) ? std::max(values.low, 0.0) : values.low;
  const double first_whole = std::ceil(low);
  const double wholes = std::floor(values.high) - first_whole + 1;
  if (fraction(random) < values.zeros) return 0;
  // Odd factors never wrap to 0.
  if (wholes == 1 && is_integer(dtype)) return static_cast<double>(1 + 2 * (random() % 4));
  double value = 0;
  if (dtype == DType::bool_ && low <= 0 && values.high > 0) {
    value = static_cast<double>(random() % 2);
  } else if (is_floating(dtype) && random() % 4 != 0) {
    value = low + (values.high - low) * fraction(random);
  } else {
    value = first_whole + std::floor(wholes * fraction(random));
  }
  return values.nonzero && std::abs(value) < 0.125 ? 1 : value;
}

std::vector<double> special_floats(Data data, DType dtype) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  if (data == Data::special) return {NAN, inf, -inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, -3, 0x1p-12, 300};
  const FloatFormat format = format_of(dtype);
  std::vector<double> values;
  for (const double size : {format.largest, format.smallest_normal, format.smallest(), 1 / format.epsilon + 1,
                            std::sqrt(format.largest), 1 + format.epsilon, 0.5 - format.epsilon / 4, 0x1p15}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

/// They wrap to the dtype.
std::vector<std::int64_t> special_integers(DType dtype, const ValueRange& values) {
  const std::int64_t bits = 8 * size_of(dtype);
  const std::int64_t top = std::numeric_limits<std::int64_t>::max() >> (64 - bits);
  std::vector<std::int64_t> specials{0,       1,    -1,       2,    -2,       7,        -7,      top,
                                     top - 1, -top, -top - 1, bits, bits - 1, bits + 1, top / 3, top / -5};
  for (std::int64_t& value : specials) {
    if (values.refused && ((value == 0 && values.nonzero) || (value < 0 && values.low >= 0))) value = 3;
  }
  return specials;
}

/// Elementwise operators get every pair. Others get one of the first few in each row, among ordinary values.
template <class T>
void plant(std::vector<T>& elements, const std::vector<T>& specials, int operand, bool elementwise) {
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
    const std::int64_t row = i / side, column = i % side;
    if (elementwise) {
      elements[i] = specials[(operand == 0 ? row : operand == 1 ? column : row + column) % side];
    } else if (operand == 0 && column == row * 5 % side && row < 11) {
      elements[i] = specials[row];
    }
  }
}

Tensor draw_operand(const Trial& trial, const Operand& operand, int position, std::mt19937_64& random) {
  const Accuracy& accuracy = trial.entry->accuracy;
  const Data data = trial.situation.data;
  const DType dtype = operand.dtype.value_or(trial.dtype);
  if (is_complex(dtype)) {
    Operand part = operand;
    part.dtype = real_dtype(dtype);
    const Tensor re = draw_operand(trial, part, position, random);
    // The values keep near their range of the real axis, where products and sines stay finite.
    part.values.high = std::min((part.values.high - part.values.low) / 2, 4.0);
    part.values.low = -part.values.high;
    part.values.nonzero = false;
    // Another position pairs each special value with others.
    return complex(re, draw_operand(trial, part, accuracy.elementwise ? position + 1 : position, random));
  }
  std::vector<double> elements(operand.shape.product());
  for (double& element : elements) element = draw(operand.values, dtype, random);

  if (data == Data::refused && operand.values.refused && !elements.empty()) {
    elements[elements.size() / 2] = static_cast<double>(*operand.values.refused);
  } else if (data == Data::extreme && !accuracy.elementwise && position == 0) {
    for (double& element : elements) element *= 4 * std::sqrt(format_of(dtype).largest);
  } else if ((data == Data::special || data == Data::extreme) && is_floating(dtype)) {
    plant(elements, special_floats(data, dtype), position, accuracy.elementwise);
  } else if (data == Data::special && !operand.dtype) {
    std::vector<std::int64_t> integers(elements.begin(), elements.end());
    plant(integers, special_integers(dtype, operand.values), position, accuracy.elementwise);
    return astype(asarray(integers, operand.shape), dtype);
  }
  return astype(asarray(elements, operand.shape), dtype);
}

Tensor as_number(const Tensor& x) {
  if (x.dtype() == DType::bool_) return x.item<bool>();
  if (is_complex(x.dtype())) return x.item<std::complex<double>>();
  return is_floating(x.dtype()) ? Tensor(x.item<double>()) : Tensor(x.item<std::int64_t>());
}

}  // namespace

const std::vector<Case>& cases() {
  using enum Layout;
  static const std::vector<Case> all{
      {.name = "contiguous"},
      {.name = "allocated", .destination = Destination::allocated},
      {.name = "in_place", .destination = Destination::in_place},
      {.name = "transposed", .operands = transposed},
      {.name = "sliced", .operands = sliced},
      {.name = "reversed", .operands = reversed},
      {.name = "broadcast", .operands = broadcast},
      {.name = "unaligned", .shape = {4, 32}, .operands = unaligned, .out = unaligned},
      {.name = "out_transposed", .out = transposed},
      {.name = "out_sliced", .out = sliced},
      {.name = "stretched", .data = Data::stretched},
      {.name = "number", .data = Data::number},
      {.name = "0d", .shape = {}},
      {.name = "one", .shape = {1}},
      {.name = "empty", .shape = {3, 0, 14}},
      {.name = "empty_rows", .shape = {3, 5, 0}},
      {.name = "vector", .shape = {37}},
      {.name = "rank6", .shape = {2, 3, 2, 2, 3, 4}, .operands = transposed},
      {.name = "large", .shape = {67, 264}},
      {.name = "long_rows", .shape = {2, 8202}},
      {.name = "special", .shape = {side, side}, .data = Data::special},
      {.name = "extreme", .shape = {side, side}, .data = Data::extreme},
      {.name = "refused", .data = Data::refused},
      {.name = "gradient", .order = 1},
      {.name = "gradient_transposed", .operands = transposed, .order = 1},
      {.name = "gradient_stretched", .data = Data::stretched, .order = 1},
      {.name = "gradient_0d", .shape = {}, .order = 1},
      {.name = "gradient_empty", .shape = {3, 0, 14}, .order = 1},
      {.name = "second_gradient", .order = 2},
  };
  return all;
}

bool applies(const Trial& trial) {
  const Accuracy& accuracy = trial.entry->accuracy;
  const Case& situation = trial.situation;
  const std::vector<Operand> operands = trial.entry->operands(situation.shape);
  const bool varies_out = situation.destination != Destination::guarded || situation.out == Layout::transposed ||
                          situation.out == Layout::sliced;
  if (varies_out && !trial.entry->has_out) return false;
  if (situation.order > 0 && (!is_inexact(trial.dtype) || !accuracy.has_values)) return false;
  if (operands.empty()) {
    return situation.order == 0 && situation.data == Data::ordinary && situation.destination != Destination::in_place &&
           situation.operands == (situation.out == Layout::unaligned ? Layout::unaligned : Layout::contiguous);
  }
  switch (situation.data) {
    case Data::ordinary: return true;
    case Data::stretched:
    case Data::number: return accuracy.elementwise && operands.size() > 1;
    // Terms as large as the ends of an integer dtype swamp all others in a float.
    case Data::special: return is_inexact(trial.dtype) || accuracy.elementwise || accuracy.scale != ErrorScale::largest;
    case Data::extreme: return is_floating(trial.dtype) && (accuracy.elementwise || accuracy.rescales);
    case Data::refused:
      return std::ranges::any_of(operands, [&](const Operand& operand) {
        const DType dtype = operand.dtype.value_or(trial.dtype);
        return operand.values.refused && is_integer(dtype) && (*operand.values.refused >= 0 || !is_unsigned(dtype));
      });
  }
  return false;
}

Tensors draw_operands(const Trial& trial) {
  const std::string name = text(trial.entry->name, trial.dtype, trial.situation.name);
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937_64 random(seed);
  const Data data = trial.situation.data;
  std::vector<Operand> operands = trial.entry->operands(trial.situation.shape);
  if (data == Data::stretched) operands.back().shape = {trial.situation.shape.back()};
  if (data == Data::number) operands.back().shape = {};
  Tensors drawn;
  drawn.reserve(operands.size());
  for (const Operand& operand : operands) drawn.push_back(draw_operand(trial, operand, std::ssize(drawn), random));
  if (data == Data::number) drawn.back() = as_number(drawn.back());
  return drawn;
}

Tensor draw_weights(const Tensor& value) {
  std::mt19937_64 random(value.size());
  const auto part = [&, dtype = real_dtype(value.dtype())] {
    std::vector<double> elements(value.size());
    for (double& element : elements) element = draw({.low = -2, .high = 2, .nonzero = true}, dtype, random);
    return astype(asarray(elements, value.shape()), dtype);
  };
  const Tensor re = part();
  return is_complex(value.dtype()) ? complex(re, part()) : re;
}

}  // namespace onefold::conform
