#include "backends/cpu/fourier/factors.h"

#include <bit>
#include <numbers>

#include "core/layout.h"

namespace onefold::fourier {

Complex root_of_unity(std::int64_t k, std::int64_t n) {
  // Whole quarter turns are taken out in integers, so that the angle's rounding error stays small.
  k = (k % n + n) % n;
  const std::int64_t quarters = (4 * k + n / 2) / n;
  const auto angle = static_cast<double>(std::numbers::pi_v<long double> / 2 * (4 * k - quarters * n) / n);
  const Complex rest(std::cos(angle), std::sin(angle));
  const Complex turned = quarters % 2 == 0 ? rest : Complex(-rest.imag(), rest.real());
  return quarters % 4 < 2 ? turned : -turned;
}

Factors::Factors(const Kernels& kernels, std::int64_t count)
    : lines_(ceil_div(2 * count * kernels.real_bytes, sizeof(CacheLine))), real_bytes_(kernels.real_bytes) {}

void Factors::set(std::int64_t j, int lanes, Complex value) {
  const auto put = [&]<class T>(T* reals) {
    reals[2 * j - j % lanes] = static_cast<T>(value.real());
    reals[2 * j - j % lanes + lanes] = static_cast<T>(value.imag());
  };
  real_bytes_ == sizeof(float) ? put(reinterpret_cast<float*>(data())) : put(reinterpret_cast<double*>(data()));
}

Roots::Roots(std::int64_t n, std::int64_t sign)
    : fine_bits_(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(n))) / 2),
      fine_(std::int64_t{1} << fine_bits_),
      coarse_((n >> fine_bits_) + 1) {
  for (std::int64_t k = 0; k < std::ssize(fine_); ++k) fine_[k] = root_of_unity(sign * k, n);
  for (std::int64_t k = 0; k < std::ssize(coarse_); ++k) coarse_[k] = root_of_unity(sign * (k << fine_bits_), n);
}

template <class T>
void Roots::write(std::int64_t first, std::int64_t step, std::int64_t count, T* to) const {
  const int bits = fine_bits_;
  for (std::int64_t j = 0, k = first; j < count; ++j, k += step) {
    const Complex& a = coarse_[k >> bits];
    const Complex& b = fine_[k & ((std::int64_t{1} << bits) - 1)];
    to[2 * j] = static_cast<T>(a.real() * b.real() - a.imag() * b.imag());
    to[2 * j + 1] = static_cast<T>(a.real() * b.imag() + a.imag() * b.real());
  }
}

void Roots::write(const Kernels& kernels, std::int64_t first, std::int64_t step, std::int64_t count,
                  std::byte* to) const {
  if (kernels.real_bytes == sizeof(float)) return write(first, step, count, reinterpret_cast<float*>(to));
  write(first, step, count, reinterpret_cast<double*>(to));
}

}  // namespace onefold::fourier
