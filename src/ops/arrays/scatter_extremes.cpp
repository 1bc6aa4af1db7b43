#include "ops/arrays/scatter_extremes.h"

#include <cstdint>

#include "onefold/ops/creation.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

/// Maps the elements of a dtype to int32 or int64 keys, so that the wanted extreme, or else a NaN, has the largest.
class Keys {
 public:
  Keys(DType dtype, bool largest)
      : dtype_(dtype),
        key_dtype_(size_of(dtype) == 8 || dtype == DType::uint32 ? DType::int64 : DType::int32),
        largest_(largest) {}

  Tensor of(const Tensor& x) const {
    if (is_floating(dtype_)) {
      const Tensor bits = primitive::bitcast(largest_ ? working(x) : -working(x), key_dtype_);
      return where(isnan(x), most(), by_magnitude(bits));
    }
    const Tensor keys =
        dtype_ == DType::uint64 ? primitive::bitcast(x, key_dtype_) ^ INT64_MIN : convert(x, key_dtype_);
    return largest_ ? keys : ~keys;
  }

  Tensor values(const Tensor& keys) const {
    if (is_floating(dtype_)) {
      const Tensor x = primitive::bitcast(by_magnitude(keys), promote_types(dtype_, DType::float32));
      return convert(largest_ ? x : -x, dtype_);
    }
    const Tensor x = largest_ ? keys : ~keys;
    return dtype_ == DType::uint64 ? primitive::bitcast(x ^ INT64_MIN, dtype_) : primitive::cast(x, dtype_);
  }

 private:
  std::int64_t most() const { return key_dtype_ == DType::int32 ? INT32_MAX : INT64_MAX; }
  /// Reverses the order of the negative numbers. It is its own inverse.
  Tensor by_magnitude(const Tensor& bits) const { return where(bits < 0, bits ^ most(), bits); }

  DType dtype_;
  DType key_dtype_;
  bool largest_;
};

/// The largest of each place's own key and those that reach it.
///
/// The CPU takes this whole, and a step of that kind must not fail. So it waits for `checked`, which is not read.
Tensor scatter_maxima(const Tensor& base, const Tensor& at, const Tensor& keys, int axis) {
  static const Composite op("scatter_maxima", [](const Tensor& base, const Tensor& at, const Tensor& keys,
                                                 const Tensor& /*checked*/, int axis) {
    // In ascending order, the largest is the last to be set.
    const Tensor order = primitive::argsort(keys, axis, false);
    return maximum(base, primitive::scatter(base, primitive::gather(at, order, axis),
                                            primitive::gather(keys, order, axis), axis, ScatterMode::set));
  });
  const Tensor checked = primitive::reduce(from_start(at, base.shape(axis)), Reduction::max, axis_range(0, at.ndim()));
  return op(base, at, keys, checked, axis);
}

}  // namespace

Tensor arrivals(const Dims& shape, const Tensor& at, const Tensor& counts, int axis) {
  return primitive::scatter(zeros(shape, DType::int64), at, stretched(convert(counts, DType::int64), at.shape()), axis,
                            ScatterMode::add);
}

Tensor scatter_extremes(const Tensor& base, const Tensor& at, const Tensor& terms, int axis, bool largest,
                        bool include_self) {
  static const Composite op(
      "scatter_extremes",
      [](const Tensor& base, const Tensor& at, const Tensor& terms, int axis, bool largest, bool include_self) {
        const Keys keys(base.dtype(), largest);
        const Tensor start = include_self
                                 ? keys.of(base)
                                 : primitive::scatter(keys.of(base), at, keys.of(terms), axis, ScatterMode::set);
        return keys.values(scatter_maxima(start, at, keys.of(terms), axis));
      },
      [](const Tensor& gradient, const Tensor& y, const Tensor& base, const Tensor& at, const Tensor& terms, int axis,
         bool, bool include_self) {
        const Tensor ties = (terms == primitive::gather(y, at, axis)) | isnan(terms);
        const Tensor count = arrivals(y.shape(), at, ties, axis);
        const Tensor own = include_self ? (base == y) | isnan(base) : count == 0;
        const Tensor share = working(gradient) / (count + convert(own, DType::int64));
        return Tensors{where(own, share, 0), {}, where(ties, primitive::gather(share, at, axis), 0)};
      });
  return op(base, at, terms, axis, largest, include_self);
}

}  // namespace onefold::ops
