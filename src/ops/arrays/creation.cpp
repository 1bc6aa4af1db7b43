#include "onefold/ops/creation.h"

#include <cmath>
#include <string_view>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/logic.h"
#include "onefold/transforms.h"
#include "ops/arrays/diag.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// No memory holds this many elements, and the count still fits int64.
constexpr double too_many = 0x1p62;

DType dtype_or_that_of(std::optional<DType> dtype, const Tensor& x) { return dtype ? *dtype : promoted({&x, 1}); }

Tensor filled(std::string_view name, const Dims& shape, const Tensor& value, std::optional<DType> dtype, Out out) {
  static const Composite op(
      "full", [](const Tensor& value, const Dims& shape, DType dtype) { return assigned(value, shape, dtype); });
  return blaming(name, [&] {
    const DType chosen = dtype_or_that_of(dtype, value);
    return op(fitting(value, chosen), shape, chosen, out);
  });
}

/// Where a tensor like `x` is made.
Device device_like(const Tensor& x) { return x.is_number() ? default_device() : x.device(); }

Tensor filled_like(std::string_view name, const Tensor& x, const Tensor& value, std::optional<DType> dtype, Out out) {
  return blaming(name, [&] {
    const auto is_placed = [](const Tensor& t) { return !t.is_number() && !t.is_traced(); };
    // `x` is no input of the call, which would otherwise follow these without a word.
    for (const Tensor* other : {&value, out.tensor}) {
      if (other == nullptr || !is_placed(x) || !is_placed(*other)) continue;
      check(other->device() == x.device(), ErrorKind::value, "the tensors must be on one device, got ", x.device(),
            " and ", other->device(), ": move one with to_device");
    }
    const DeviceScope scope(device_like(x));
    return filled(name, x.shape(), value, dtype_or_that_of(dtype, x), out);
  });
}

/// A trace has no memory to leave uninitialised.
Tensor uninitialized(const Dims& shape, DType dtype) {
  return is_recording() ? zeros(shape, dtype) : Tensor::allocate(shape, dtype, default_device());
}

/// start + step * (0, 1, ..., count - 1), computed in the dtype of the host number `start`.
Tensor progression(const Tensor& start, const Tensor& step, std::int64_t count, DType dtype, Out out) {
  static const Composite op("arange", [](const Tensor& start, const Tensor& step, std::int64_t count, DType dtype) {
    return primitive::cast(start + convert(primitive::iota(count, DType::int64), start.dtype()) * step, dtype);
  });
  return op(start, step, count, dtype, out);
}

Tensor integer_range(std::int64_t start, std::int64_t stop, std::int64_t step, DType dtype, Out out) {
  // Unsigned, since the distance between two int64 may not fit one.
  const auto bits = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
  if (step > 0 ? stop <= start : stop >= start) return progression(start, step, 0, dtype, out);
  const std::uint64_t steps =
      step > 0 ? (bits(stop) - bits(start) - 1) / bits(step) : (bits(start) - bits(stop) - 1) / -bits(step);
  check(static_cast<double>(steps) < too_many, ErrorKind::value, "the range is too long, got ", start, " to ", stop,
        " by ", step);
  fitting(static_cast<std::int64_t>(bits(start) + steps * bits(step)), dtype);
  return progression(fitting(start, dtype), step, static_cast<std::int64_t>(steps) + 1, dtype, out);
}

Tensor floating_range(double start, double stop, double step, DType dtype, Out out) {
  const double count = std::ceil((stop - start) / step);
  check(count < too_many && std::isfinite(step), ErrorKind::value, "the range must be finite and not too long, got ",
        start, " to ", stop, " by ", step);
  return progression(start, step, static_cast<std::int64_t>(std::max(count, 0.0)), dtype, out);
}

Tensor evenly_spaced(const Tensor& start, const Tensor& stop, std::int64_t num, DType dtype, bool endpoint) {
  if (is_complex(dtype)) {
    const auto along = [&](auto part) {
      return evenly_spaced(part(start, Out()), part(stop, Out()), num, real_dtype(dtype), endpoint);
    };
    return complex(along(real), along(imag));
  }
  check(num >= 0, ErrorKind::value, "num must not be negative, got ", num);
  check(start.ndim() == 0 && stop.ndim() == 0, ErrorKind::shape, "start and stop must be numbers or 0-D, got shapes ",
        start.shape(), " and ", stop.shape());
  const std::int64_t steps = std::max<std::int64_t>(endpoint ? num - 1 : num, 1);
  const Tensor first = convert(start, DType::float64);
  const Tensor last = convert(stop, DType::float64);
  const Tensor i = convert(primitive::iota(num, DType::int64), DType::float64);
  // Counting from the nearer end makes both ends exact, and half steps cannot overflow.
  const Tensor half_step = (last / 2 - first / 2) / steps;
  return primitive::cast(where(2 * i <= steps, first + 2 * i * half_step, last - 2 * (steps - i) * half_step), dtype);
}

}  // namespace

Tensor asarray(const Tensor& obj, std::optional<DType> dtype, std::optional<bool> copy) {
  return blaming("asarray", [&] {
    const DType chosen = dtype_or_that_of(dtype, obj);
    const bool differs = obj.is_number() || chosen != obj.dtype();
    check(!differs || copy != false, ErrorKind::value, "copy is false, but a copy is needed to turn ",
          obj.is_number() ? "a number" : name_of(obj.dtype()), " into ", chosen);
    return astype(fitting(obj, chosen), chosen, copy == true);
  });
}

Tensor empty(const Dims& shape, std::optional<DType> dtype) {
  return blaming("empty", [&] { return uninitialized(shape, dtype.value_or(DType::float32)); });
}

Tensor zeros(const Dims& shape, std::optional<DType> dtype, Out out) { return filled("zeros", shape, 0.0, dtype, out); }

Tensor ones(const Dims& shape, std::optional<DType> dtype, Out out) { return filled("ones", shape, 1.0, dtype, out); }

Tensor full(const Dims& shape, const Tensor& fill_value, std::optional<DType> dtype, Out out) {
  return filled("full", shape, fill_value, dtype, out);
}

Tensor empty_like(const Tensor& x, std::optional<DType> dtype) {
  return blaming("empty_like", [&] {
    const DeviceScope scope(device_like(x));
    return uninitialized(x.shape(), dtype_or_that_of(dtype, x));
  });
}

Tensor zeros_like(const Tensor& x, std::optional<DType> dtype, Out out) {
  return filled_like("zeros_like", x, 0.0, dtype, out);
}

Tensor ones_like(const Tensor& x, std::optional<DType> dtype, Out out) {
  return filled_like("ones_like", x, 1.0, dtype, out);
}

Tensor full_like(const Tensor& x, const Tensor& fill_value, std::optional<DType> dtype, Out out) {
  return filled_like("full_like", x, fill_value, dtype, out);
}

Tensor arange(const Tensor& start, const Tensor& stop, const Tensor& step, std::optional<DType> dtype, Out out) {
  if (!stop.defined() && start.defined()) return arange(0, start, step, dtype, out);
  return blaming("arange", [&] {
    check(!is_recorded(start) && !is_recorded(stop) && !is_recorded(step), ErrorKind::trace,
          "start, stop and step set the length, so they cannot be traced or differentiated; see linspace");
    for (const Tensor* bound : {&start, &stop, &step}) {
      check(!is_complex(bound->dtype()), ErrorKind::dtype, "start, stop and step must be real, got ", bound->dtype());
    }
    check(step.item<double>() != 0, ErrorKind::value, "step must not be 0");
    if (is_floating(start.dtype()) || is_floating(stop.dtype()) || is_floating(step.dtype())) {
      return floating_range(start.item<double>(), stop.item<double>(), step.item<double>(),
                            dtype.value_or(DType::float32), out);
    }
    const auto integer = [](const Tensor& x) { return fitting(x, DType::int64).item<std::int64_t>(); };
    return integer_range(integer(start), integer(stop), integer(step), dtype.value_or(DType::int64), out);
  });
}

Tensor linspace(const Tensor& start, const Tensor& stop, std::int64_t num, std::optional<DType> dtype, bool endpoint,
                Out out) {
  static const Composite op("linspace", evenly_spaced);
  const auto has_parts = [](const Tensor& x) { return x.defined() && is_complex(x.dtype()); };
  const DType fallback = has_parts(start) || has_parts(stop) ? DType::complex64 : DType::float32;
  return op(start, stop, num, dtype.value_or(fallback), endpoint, out);
}

Tensor eye(std::int64_t n_rows, std::optional<std::int64_t> n_cols, std::int64_t k, std::optional<DType> dtype,
           Out out) {
  static const Composite op("eye", [](std::int64_t rows, std::int64_t columns, std::int64_t k, DType dtype) {
    const DiagonalGrid grid = diagonal_grid(rows, columns, k);
    return convert(grid.column == grid.diagonal, dtype);
  });
  static const Composite filling("eye", [](std::int64_t rows, std::int64_t columns, std::int64_t k, DType dtype) {
    return filled_around(convert(true, dtype), {rows, columns}, k, convert(false, dtype));
  });
  const std::int64_t columns = n_cols.value_or(n_rows);
  if (suits_filling(n_rows, columns)) return filling(n_rows, columns, k, dtype.value_or(DType::float32), out);
  return op(n_rows, columns, k, dtype.value_or(DType::float32), out);
}

Tensor astype(const Tensor& x, DType dtype, bool copy, Out out) {
  static const Composite op("astype", [](const Tensor& x, DType dtype) { return primitive::cast(x, dtype); });
  if (!copy && out.tensor == nullptr && x.defined() && x.dtype() == dtype && !x.is_number()) return x;
  return op(x, dtype, out);
}

Tensor copy(const Tensor& x, Out out) {
  static const Composite op("copy", [](const Tensor& x) { return convert(x, Domain::any); });
  return op(x, out);
}

void assign(const Tensor& destination, const Tensor& value) {
  filled_like("assign", destination, value, std::nullopt, into(destination));
}

Tensor stop_gradient(const Tensor& x) {
  return blaming("stop_gradient", [&] { return x.is_number() && !x.is_traced() ? x : primitive::stop_gradient(x); });
}

DType result_type(const Tensors& arrays, const std::vector<DType>& dtypes) {
  return blaming("result_type", [&] {
    check(!arrays.empty() || !dtypes.empty(), ErrorKind::value, "at least one tensor or dtype is needed, got none");
    return promoted(arrays, dtypes);
  });
}

}  // namespace onefold

namespace onefold::sampling {

static Tensor copied(const SampleCall& x) { return asarray(x[0], std::nullopt, true); }

static Tensor assigned(const SampleCall& x) {
  Tensor destination = x.out.tensor != nullptr ? *x.out.tensor : empty_like(x[0]);
  assign(destination, x[0]);
  return destination;
}

static const StatedSamples stated([](Sampler& sample) {
  sample.unlisted("asarray", {wide}, exact, copied, /*has_out=*/false);
  sample("empty", {}, {.has_values = false}, {{"shape", case_shape}, {"dtype", case_dtype}});
  sample("zeros", {}, exact, {{"shape", case_shape}, {"dtype", case_dtype}});
  sample("ones", {}, exact, {{"shape", case_shape}, {"dtype", case_dtype}});
  sample("full", {}, exact, {{"shape", case_shape}, {"fill_value", 7}, {"dtype", case_dtype}});
  sample("empty_like", {wide}, {.has_values = false});
  sample("zeros_like", {wide}, exact);
  sample("ones_like", {wide}, exact);
  sample("full_like", {wide}, exact, {{"fill_value", 7}});
  sample("arange", {}, exact, [](const SampleCall& x) { return arange(3, 3 + 2 * last(x.shape), 2, x.dtype, x.out); });
  sample("linspace", {}, {.ulps = 4},
         [](const SampleCall& x) { return linspace(1, 3.5, last(x.shape), x.dtype, true, x.out); });
  sample("eye", {}, exact, [](const SampleCall& x) { return eye(rows(x.shape), last(x.shape), 1, x.dtype, x.out); });
  for (const DType to : all_dtypes) sample(text("astype:", to), {wide}, each, {{"dtype", to}});
  sample("copy", {wide}, each);
  sample.unlisted("assign:whole", {wide}, exact, assigned, /*has_out=*/true);
  sample("stop_gradient", {wide}, exact);
});

}  // namespace onefold::sampling
