// A tensor as text.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <complex>
#include <ostream>

#include "core/tensor_state.h"
#include "onefold/ops/creation.h"
#include "onefold/subscript.h"

namespace onefold {
namespace {

using Texts = std::vector<std::string>;

constexpr std::string_view opening = "Tensor(";
constexpr std::size_t line_width = 100;
constexpr std::int64_t most_elements = 1000;

/// How many items to show at each end of an axis.
std::int64_t edge_for(const Dims& shape) {
  for (const std::int64_t edge : {most_elements, std::int64_t{3}, std::int64_t{2}}) {
    std::int64_t count = 1;
    for (const std::int64_t size : shape) count *= std::min(size, 2 * edge);
    if (count <= most_elements) return edge;
  }
  return 1;
}

/// Views of the elements to show, in order. Only these are read.
void add_shown_parts(const Tensor& x, std::int64_t edge, Tensors& parts) {
  if (std::ranges::all_of(x.shape(), [&](std::int64_t size) { return size <= 2 * edge; })) {
    parts.push_back(x);
  } else if (x.shape(0) <= 2 * edge) {
    for (std::int64_t i = 0; i < x.shape(0); ++i) add_shown_parts(x[i], edge, parts);
  } else {
    add_shown_parts(x[Slice{0, edge}], edge, parts);
    add_shown_parts(x[Slice{-edge}], edge, parts);
  }
}

std::string written(double value, std::chars_format notation, int decimals) {
  if (std::isnan(value)) return "nan";
  std::array<char, 64> letters{};
  return {letters.data(), std::to_chars(letters.begin(), letters.end(), value, notation, decimals).ptr};
}

double read_back(double value, std::chars_format notation, int decimals) {
  const std::string letters = written(value, notation, decimals);
  double result = HUGE_VAL;  // it stays if the number is out of range
  std::from_chars(letters.data(), letters.data() + letters.size(), result);
  return result;
}

/// The nearest number of the dtype, as if its range had no upper end.
double rounded(double value, DType dtype) {
  if (dtype == DType::float64 || value == 0) return value;
  const int fraction_bits = dtype == DType::float32 ? 23 : dtype == DType::float16 ? 10 : 7;
  const int least_exponent = dtype == DType::float16 ? -14 : -126;
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(value), least_exponent) - fraction_bits);
  return std::nearbyint(value / spacing) * spacing;
}

/// The fewest decimals that tell the value from its neighbours in the dtype, or that say all that `most` would.
int decimals_for(double value, std::chars_format notation, DType dtype, int most) {
  const double fullest = read_back(value, notation, most);
  for (int decimals = 1; decimals < most; ++decimals) {
    const double shown = read_back(value, notation, decimals);
    if (shown == fullest || rounded(shown, dtype) == value) return decimals;
  }
  return most;
}

std::chars_format notation_for(const std::vector<double>& values) {
  double least = HUGE_VAL;
  double largest = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = std::min(least, std::abs(value));
    largest = std::max(largest, std::abs(value));
  }
  const bool is_wide = largest >= 1e8 || least < 1e-4 || largest > 1e6 * least;
  return is_wide ? std::chars_format::scientific : std::chars_format::fixed;
}

/// In one notation, padded on the right so that the points line up when the right ends do.
Texts float_texts(const std::vector<double>& values, DType dtype, int most_decimals) {
  const std::chars_format notation = notation_for(values);
  std::vector<int> needed;
  needed.reserve(values.size());
  for (const double value : values)
    needed.push_back(std::isfinite(value) ? decimals_for(value, notation, dtype, most_decimals) : 0);
  const int widest = std::ranges::max(needed);
  Texts texts;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const int decimals = notation == std::chars_format::fixed && needed[i] > 0 ? needed[i] : widest;
    texts.push_back(written(values[i], notation, decimals).append(widest - decimals, ' '));
  }
  return texts;
}

std::size_t width_of(const Texts& texts) { return std::ranges::max_element(texts, {}, &std::string::size)->size(); }

Texts aligned(Texts texts) {
  const std::size_t width = width_of(texts);
  for (std::string& each : texts) each.insert(0, width - each.size(), ' ');
  return texts;
}

Texts integer_texts(const Tensors& parts, DType dtype) {
  Texts texts;
  for (const Tensor& part : parts) {
    for (const std::int64_t value : part.to_vector<std::int64_t>()) {
      if (dtype == DType::bool_) {
        texts.emplace_back(value != 0 ? "True" : "False");
      } else {
        texts.push_back(dtype == DType::uint64 ? std::to_string(static_cast<std::uint64_t>(value))
                                               : std::to_string(value));
      }
    }
  }
  return aligned(std::move(texts));
}

/// One for each element that is shown, all of one width.
Texts element_texts(const Tensor& x, std::int64_t edge) {
  Tensors parts;
  add_shown_parts(stop_gradient(x), edge, parts);
  if (!is_inexact(x.dtype())) return integer_texts(parts, x.dtype());
  std::vector<double> reals;
  std::vector<double> imaginaries;
  for (const Tensor& part : parts) {
    for (const std::complex<double> value : part.to_vector<std::complex<double>>()) {
      reals.push_back(value.real());
      imaginaries.push_back(value.imag());
    }
  }
  const int most_decimals = x.ndim() > 0 ? 8 : 21;  // the latter is enough for any float64
  Texts texts = aligned(float_texts(reals, real_dtype(x.dtype()), most_decimals));
  if (!is_complex(x.dtype())) return texts;
  Texts tails = float_texts(imaginaries, real_dtype(x.dtype()), most_decimals);
  for (std::string& tail : tails) {
    tail.insert(tail.find_last_not_of(' ') + 1, "j");
    if (tail[0] != '-') tail.insert(0, 1, '+');
  }
  const std::size_t width = width_of(tails);
  for (std::size_t i = 0; i < texts.size(); ++i) texts[i].append(tails[i]).append(width - tails[i].size(), ' ');
  return texts;
}

/// The items of `axis` in brackets. Each row is broken into lines, and each other item has a line of its own.
std::string nested(const Dims& shape, int axis, std::int64_t edge, const std::string*& next) {
  if (axis == shape.size()) return *next++;
  const std::size_t indent = opening.size() + axis + 1;
  const std::size_t room = line_width - 2 * indent + opening.size();  // as many brackets may close as have opened
  const int inner_axes = shape.size() - axis - 1;
  std::string result = "[";
  std::size_t used = 0;
  for (std::int64_t i = 0; i < std::min(shape[axis], 2 * edge + 1); ++i) {
    const std::string item = i == edge && shape[axis] > 2 * edge ? "..." : nested(shape, axis + 1, edge, next);
    if (i > 0 && inner_axes == 0 && used + item.size() + 3 <= room) {
      result += ", ";
      used += 2;
    } else if (i > 0) {
      result.append(",").append(inner_axes > 1 ? 2 : 1, '\n').append(indent, ' ');
      used = 0;
    }
    result += item;
    used += item.size();
  }
  return result + ']';
}

std::string elements_of(const Tensor& x) {
  if (x.size() == 0) return "[]";
  const std::int64_t edge = edge_for(x.shape());
  const Texts texts = element_texts(x, edge);
  const std::string* next = texts.data();
  return nested(x.shape(), 0, edge, next);
}

std::string as_tuple(const Dims& shape) {
  std::string sizes;
  for (const std::int64_t size : shape) sizes.append(sizes.empty() ? "" : ", ").append(std::to_string(size));
  return text('(', sizes, shape.size() == 1 ? ",)" : ")");
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Tensor& x) {
  if (!x.defined()) return stream << "Tensor()";
  const bool is_traced = x.is_traced() || open_traces() > 0;
  const std::string start = text(opening, is_traced ? "traced" : elements_of(x), ',');
  std::string end = text("dtype=", x.dtype());
  if (is_traced || x.size() == 0 || x.size() > most_elements) end = text("shape=", as_tuple(x.shape()), ", ", end);
  if (!x.device().is_cpu()) end += text(", device='", x.device(), "'");
  const std::size_t last_line = start.size() - (start.rfind('\n') + 1);
  const bool fits = last_line + end.size() + 1 < line_width;
  return stream << text(start, fits ? " " : '\n' + std::string(opening.size(), ' '), end, ')');
}

}  // namespace onefold
