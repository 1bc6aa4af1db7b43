// Fourier transforms
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "onefold/tensor.h"

namespace onefold::fft {

// `x` is first cut, or padded with zeros, to the terms that the transform takes. `norm` names the direction that
// divides by the length: "backward" for the inverse, "forward", or "ortho" for the square root in both. float64 and
// complex128 keep their precision, and all other dtypes compute in float32. Any length takes O(n log n) time.

/// The transform of length `n` along `axis`: result[k] is the sum over j of x[j] * exp(-2 pi i j k / n).
Tensor fft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
           std::string_view norm = "backward", Out out = {});
/// The inverse of `fft`.
Tensor ifft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
            std::string_view norm = "backward", Out out = {});
/// The first n / 2 + 1 terms of `fft` of a real tensor. The others are their conjugates.
Tensor rfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
            std::string_view norm = "backward", Out out = {});
/// The inverse of `rfft`: `n` reals, or 2 * (m - 1) for m terms. It ignores the imaginary parts of terms 0 and n / 2,
/// which `rfft` makes 0.
Tensor irfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
             std::string_view norm = "backward", Out out = {});
/// `fft` of a signal with Hermitian symmetry, from its first n / 2 + 1 terms: `n` reals, or 2 * (m - 1) for m terms.
Tensor hfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
            std::string_view norm = "backward", Out out = {});
/// The inverse of `hfft`: the first n / 2 + 1 terms of `ifft` of a real tensor.
Tensor ihfft(const Tensor& x, std::optional<std::int64_t> n = std::nullopt, std::int64_t axis = -1,
             std::string_view norm = "backward", Out out = {});

// `s` has the length for each of `axes`, where -1 stands for the default. Without `axes`, it is for the last axes.
// `norm` and the dtypes are as in `fft`.

/// `fft` along each of `axes`, or along all.
Tensor fftn(const Tensor& x, const std::optional<Dims>& s = std::nullopt, const Axes& axes = all_axes,
            std::string_view norm = "backward", Out out = {});
/// The inverse of `fftn`.
Tensor ifftn(const Tensor& x, const std::optional<Dims>& s = std::nullopt, const Axes& axes = all_axes,
             std::string_view norm = "backward", Out out = {});
/// `rfft` along the last of `axes`, and then `fft` along the others.
Tensor rfftn(const Tensor& x, const std::optional<Dims>& s = std::nullopt, const Axes& axes = all_axes,
             std::string_view norm = "backward", Out out = {});
/// The inverse of `rfftn`: `ifft` along all but the last of `axes`, and then `irfft` along that.
Tensor irfftn(const Tensor& x, const std::optional<Dims>& s = std::nullopt, const Axes& axes = all_axes,
              std::string_view norm = "backward", Out out = {});

// The `n` samples are `d` apart, which is a number or 0-D. The dtype is float32 unless given.

/// The frequency of each term of `fft`: 0, 1, ..., (n - 1) / 2 and then -(n / 2), ..., -1, all over n * d.
/*creates*/ Tensor fftfreq(std::int64_t n, const Tensor& d = 1.0,
                           /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});
/// The frequency of each term of `rfft`: 0, 1, ..., n / 2, all over n * d.
/*creates*/ Tensor rfftfreq(std::int64_t n, const Tensor& d = 1.0,
                            /*keywords*/ std::optional<DType> dtype = std::nullopt, Out out = {});

// It works along each of `axes`, or along all.

/// Rolls the term of frequency 0 from the start to position n / 2, so that the frequencies ascend.
Tensor fftshift(const Tensor& x, const Axes& axes = all_axes, Out out = {});
/// The inverse of `fftshift`.
Tensor ifftshift(const Tensor& x, const Axes& axes = all_axes, Out out = {});

}  // namespace onefold::fft
