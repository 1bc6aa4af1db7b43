// The matrix exponential: a Taylor polynomial of A / 2^s, squared s times.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "backends/cpu/library/fortran.h"
#include "backends/cpu/library/magnitudes.h"

namespace onefold {

template <class T>
class Exponential {
 public:
  using Real = fortran::Real<T>;

  static constexpr int matrix_count = 5;

  /// `memory` holds `matrix_count` matrices, and `ones` a column.
  Exponential(int side, T* memory, Real* ones) : side_(side), size_(std::int64_t{side} * side), ones_(ones) {
    for (int i = 1; i < power_count; ++i) powers_[i] = memory + (i - 1) * size_;
    sum_ = memory + (power_count - 1) * size_;
    spare_ = sum_ + size_;
  }

  /// Of the finite matrix `a`, which it overwrites. The result lies in the memory.
  const T* of(T* a) {
    powers_[0] = a;
    int squarings = 0;
    double rate = find_powers();
    if (!std::isfinite(rate)) {
      squarings = std::ilogb(largest_part(a, size_)) + std::ilogb(side_) + 2;
      halve(a, squarings);
      rate = find_powers();
    }
    if (rate > 1) {
      const int halvings = std::ilogb(rate) + 1;
      for (int i = 0; i < power_count; ++i) halve(powers_[i], halvings * (i + 1));
      rate = std::ldexp(rate, -halvings);
      squarings += halvings;
    }
    sum_series(rate);
    std::fill_n(ones_, side_, Real{1});
    for (; squarings > 0; --squarings) square();
    for (std::int64_t i = 0; i < side_; ++i) sum_[i * side_ + i] += ones_[i];
    return sum_;
  }

 private:
  static constexpr int power_count = 4;
  static constexpr int most_terms = 24;

  /// c = a b + beta c
  void multiply(const T* a, const T* b, T beta, T* c) const {
    fortran::Routines<T>::gemm("N", "N", side_, side_, side_, 1, a, side_, b, side_, beta, c, side_, 1, 1);
  }

  void halve(T* x, int times) const {
    constexpr int step = 100;  // so that the factor is a normal number
    for (; times > 0; times -= step) scale(x, size_, std::ldexp(Real{1}, -std::min(times, step)));
  }

  /// At least the 1-norm, and infinity in place of NaN.
  double norm(const T* x) const {
    constexpr int lanes = 8;
    const std::int64_t length = std::int64_t{side_} * (std::is_same_v<T, Real> ? 1 : 2);
    const auto* column = reinterpret_cast<const Real*>(x);
    Real largest = 0;
    for (int j = 0; j < side_; ++j, column += length) {
      std::array<Real, lanes> sums{};
      std::int64_t i = 0;
      for (; i + lanes <= length; i += lanes) {
        for (int lane = 0; lane < lanes; ++lane) sums[lane] += std::abs(column[i + lane]);
      }
      Real total = 0;
      for (; i < length; ++i) total += std::abs(column[i]);
      for (const Real sum : sums) total += sum;
      if (std::isnan(total)) return std::numeric_limits<double>::infinity();
      largest = std::max(largest, total);
    }
    return largest;
  }

  /// Returns a rate whose kth power bounds the norm of A^k from k = 6 on, since each of those is a product of third and
  /// fourth powers. It can be far below the norm of A, and needless squarings lose digits.
  double find_powers() {
    for (int i = 1; i < power_count; ++i) multiply(powers_[i - 1], powers_[0], 0, powers_[i]);
    if (!std::isfinite(largest_part(powers_[1], size_))) return std::numeric_limits<double>::infinity();
    return std::max(std::cbrt(norm(powers_[2])), std::sqrt(std::sqrt(norm(powers_[3]))));
  }

  /// The series without its first term, by Horner's rule in A^4. The rate is at most 1.
  void sum_series(double rate) {
    std::array<double, most_terms + 1> coefficients{1};
    for (int k = 1; k <= most_terms; ++k) coefficients[k] = coefficients[k - 1] / k;
    // The first term left out is weighed against A^2, so that a small result keeps its digits in second derivatives.
    int degree = 2 * power_count;
    while (degree < most_terms && std::pow(rate, degree - 1) * coefficients[degree] / (degree + 1) >
                                      std::numeric_limits<Real>::epsilon() / 8) {
      degree += power_count;
    }
    for (int first = degree - power_count; first >= 0; first -= power_count) {
      const auto term = [&](int i, std::int64_t at) {
        return powers_[i][at] * static_cast<Real>(coefficients[first + i + 1]);
      };
      for (std::int64_t at = 0; at < size_; ++at) spare_[at] = term(3, at) + term(2, at) + term(1, at) + term(0, at);
      if (first + power_count < degree) multiply(powers_[power_count - 1], sum_, 1, spare_);
      std::swap(sum_, spare_);
    }
  }

  /// The matrix is the sum plus diag(ones). A 1 stays apart until its element has halved, or it would round away a slow
  /// decay beside the fast one that needs the squarings.
  void square() {
    for (std::int64_t i = 0; i < side_; ++i) {
      if (T& element = sum_[i * side_ + i]; std::real(element) < -0.5) element += std::exchange(ones_[i], Real{0});
    }
    for (std::int64_t j = 0; j < side_; ++j) {
      for (std::int64_t i = 0; i < side_; ++i) spare_[j * side_ + i] = sum_[j * side_ + i] * (ones_[i] + ones_[j]);
    }
    multiply(sum_, sum_, 1, spare_);
    std::swap(sum_, spare_);
  }

  int side_;
  std::int64_t size_;
  Real* ones_;
  std::array<T*, power_count> powers_{};  ///< From A on.
  T* sum_;
  T* spare_;
};

}  // namespace onefold
