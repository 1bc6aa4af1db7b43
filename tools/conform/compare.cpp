#include "compare.h"

#include <cmath>
#include <cstring>
#include <iomanip>

#include "floats.h"
#include "guarded.h"

namespace onefold::conform {
namespace {

bool is_close(double got, double want, double floor, DType dtype, const Tolerance& tolerance) {
  if (std::isnan(got) || std::isnan(want)) return std::isnan(got) && std::isnan(want);
  if (tolerance.ulps == 0) return got == want && (tolerance.either_zero || std::signbit(got) == std::signbit(want));
  const FloatFormat format = format_of(dtype);
  const FloatFormat working = format_of(is_half(dtype) ? DType::float32 : dtype);
  if (std::isinf(got) || std::isinf(want)) return got == want;
  const double size = std::abs(want);
  double allowed = tolerance.ulps * (working.epsilon * size + working.smallest());
  if (std::isfinite(floor)) allowed += tolerance.ulps * working.epsilon * floor;
  if (is_half(dtype)) allowed += std::max(std::ldexp(format.epsilon, std::ilogb(size)), format.smallest());
  return std::abs(got - want) <= allowed;
}

std::string element(const Tensor& x, std::int64_t i) {
  if (is_floating(x.dtype()))
    return text(std::setprecision(size_of(x.dtype()) == 8 ? 17 : 9), x.to_vector<double>()[i]);
  if (x.dtype() == DType::bool_) return text(+static_cast<const std::uint8_t*>(x.data())[i]);
  return is_unsigned(x.dtype()) ? text(x.to_vector<std::uint64_t>()[i]) : text(x.to_vector<std::int64_t>()[i]);
}

Dims position_of(std::int64_t flat, const Dims& shape) {
  Dims position = shape;
  for (int axis = shape.size() - 1; axis >= 0; flat /= shape[axis--]) position[axis] = flat % shape[axis];
  return position;
}

/// Row-major complex elements as reals, with a last axis for the two parts.
Tensor as_parts(const Tensor& x) {
  Dims shape = x.shape();
  shape.push_back(2);
  return Tensor::borrow(x.data(), shape, real_dtype(x.dtype()), {.release = [x] {}});
}

/// Each part may also err relative to the other.
Tolerance for_parts(Tolerance tolerance, const Tensor& parts) {
  const std::vector<double> values = parts.to_vector<double>(), given = tolerance.floor.to_vector<double>();
  std::vector<double> floors(values.size());
  for (std::size_t i = 0; i < floors.size(); ++i) {
    floors[i] = given[i / 2 % given.size()] + (std::isfinite(values[i ^ 1]) ? std::abs(values[i ^ 1]) : 0);
  }
  tolerance.floor = Tensor::copy_of(floors.data(), parts.shape(), DType::float64, {});
  return tolerance;
}

}  // namespace

std::optional<Fault> compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance) {
  const DType dtype = want.dtype();
  if (is_complex(dtype)) return compare(as_parts(got), as_parts(want), for_parts(tolerance, as_parts(want)));
  const int width = size_of(dtype);
  const auto* const got_bytes = static_cast<const std::byte*>(got.data());
  const auto* const want_bytes = static_cast<const std::byte*>(want.data());
  const std::int64_t size = want.size();
  if (size == 0 || std::memcmp(got_bytes, want_bytes, size * width) == 0) return std::nullopt;

  const std::vector<double> gots = got.to_vector<double>(), wants = want.to_vector<double>();
  const std::vector<double> floors = tolerance.floor.to_vector<double>();
  std::int64_t wrong = 0, poisoned = 0, first = 0;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::byte* const bytes = got_bytes + i * width;
    if (std::memcmp(bytes, want_bytes + i * width, width) == 0) continue;
    if (is_floating(dtype) && is_close(gots[i], wants[i], floors[i % floors.size()], dtype, tolerance)) continue;
    if (wrong++ == 0) first = i;
    poisoned += std::count(bytes, bytes + width, result_poison) == width ? 1 : 0;
  }
  if (wrong == 0) return std::nullopt;
  const Dims where = position_of(first, want.shape());
  if (poisoned == wrong) {
    return Fault{FaultKind::unwritten, text(wrong, " of ", size, " elements were not written, first ", where)};
  }
  return Fault{FaultKind::value, text(wrong, " of ", size, " elements differ: at ", where, " it gave ",
                                      element(got, first), ", and the CPU ", element(want, first))};
}

double largest_or_one(const Tensor& x) {
  if (is_complex(x.dtype())) return largest_or_one(as_parts(fetch(x)));
  double largest = 1;
  for (const double value : x.to_vector<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace onefold::conform
