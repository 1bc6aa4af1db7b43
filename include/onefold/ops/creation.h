// Creation and conversion
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "onefold/tensor.h"

namespace onefold {

/// A tensor that holds a copy of `values`, in row-major order. Its dtype is that of `T`.
template <Element T>
Tensor asarray(const std::vector<T>& values, const Dims& shape) {
  return blaming("asarray", [&] {
    Tensor result = Tensor::allocate(shape, dtype_of<T>());
    check(result.size() == std::ssize(values), ErrorKind::shape, "the values must fill the shape, got ", values.size(),
          " values for shape ", shape);
    std::copy(values.begin(), values.end(), static_cast<T*>(result.data()));
    return default_device().is_cpu() ? result : Tensor::copy_of(result.data(), shape, result.dtype());
  });
}
template <Element T>
Tensor asarray(const std::vector<T>& values) {
  return asarray(values, {std::ssize(values)});
}
template <Element T>
Tensor asarray(std::initializer_list<T> values, const Dims& shape) {
  return asarray(std::vector<T>(values), shape);
}
template <Element T>
Tensor asarray(std::initializer_list<T> values) {
  return asarray(std::vector<T>(values));
}

/// `obj` itself, unless the dtype differs or `copy` is true. A host number becomes a 0-D tensor, of its kind's default
/// dtype unless one is given. With `copy` false, needing a copy is an error.
/*unlisted*/ Tensor asarray(const Tensor& obj, std::optional<DType> dtype = std::nullopt,
                            std::optional<bool> copy = std::nullopt);

/// Uninitialised memory. The dtype is float32 unless given.
/*creates*/ Tensor empty(const Dims& shape, std::optional<DType> dtype = std::nullopt);
/// Zeros. The dtype is float32 unless given.
/*creates*/ Tensor zeros(const Dims& shape, std::optional<DType> dtype = std::nullopt, Out out = {});
/// Ones. The dtype is float32 unless given.
/*creates*/ Tensor ones(const Dims& shape, std::optional<DType> dtype = std::nullopt, Out out = {});
/// `fill_value`, which is a number or a tensor, broadcast to `shape`. It sets the dtype unless one is given.
/*creates*/ Tensor full(const Dims& shape, const Tensor& fill_value, std::optional<DType> dtype = std::nullopt,
                        Out out = {});

/// Uninitialised memory, with the shape of `x`, and its dtype unless one is given.
/*creates*/ Tensor empty_like(/*like*/ const Tensor& x, std::optional<DType> dtype = std::nullopt);
/// Zeros, with the shape of `x`, and its dtype unless one is given.
/*creates*/ Tensor zeros_like(/*like*/ const Tensor& x, std::optional<DType> dtype = std::nullopt, Out out = {});
/// Ones, with the shape of `x`, and its dtype unless one is given.
/*creates*/ Tensor ones_like(/*like*/ const Tensor& x, std::optional<DType> dtype = std::nullopt, Out out = {});
/// `fill_value`, with the shape of `x`, and its dtype unless one is given.
/*creates*/ Tensor full_like(/*like*/ const Tensor& x, const Tensor& fill_value,
                             std::optional<DType> dtype = std::nullopt, Out out = {});

/// The numbers in [start, stop), `step` apart, or in [0, start) without `stop`. Integers give int64, others float32.
/*creates*/ Tensor arange(const Tensor& start, const Tensor& stop = {}, const Tensor& step = 1,
                          /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});
/// `num` evenly spaced numbers from `start`. The last is exactly `stop` if `endpoint` is true. The dtype is float32
/// unless given, or complex64 if an end is complex.
/*creates*/ Tensor linspace(const Tensor& start, const Tensor& stop, std::int64_t num,
                            /*keywords*/ std::optional<DType> dtype = std::nullopt, bool endpoint = true, Out out = {});
/// Ones on diagonal `k`, and zeros elsewhere. Square without `n_cols`.
/*creates*/ Tensor eye(std::int64_t n_rows, std::optional<std::int64_t> n_cols = std::nullopt,
                       /*keywords*/ std::int64_t k = 0, std::optional<DType> dtype = std::nullopt, Out out = {});

/// Converts to `dtype`, and rounds once, to nearest. Floats become integers toward zero and saturate, with NaN as 0.
/// Integers wrap. A complex tensor may become only complex or bool: take `real` or `abs` first. With `copy` false, a
/// tensor that has the dtype already is returned as it is.
/*creates*/ Tensor astype(const Tensor& x, DType dtype, /*keywords*/ bool copy = true, Out out = {});
/// A new row-major tensor with the values of `x`, or `out` after writing them there.
Tensor copy(const Tensor& x, Out out = {});
/// `destination[...] = value`: broadcasts `value`, and converts it as `astype` does.
/*unlisted*/ void assign(const Tensor& destination, const Tensor& value);

/// `x`, as a constant to every gradient.
Tensor stop_gradient(const Tensor& x);
/// The dtype that these promote to. A host number counts only if its kind is higher than that of all the others.
/// With a complex operand, float64 gives complex128.
/*unlisted*/ DType result_type(const Tensors& arrays, const std::vector<DType>& dtypes = {});

}  // namespace onefold
