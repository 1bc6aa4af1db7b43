// Elimination in long double, whose exponent holds what overflows or underflows in LAPACK.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

namespace onefold {

template <class T>
using WideOf = std::conditional_t<std::is_floating_point_v<T>, long double, std::complex<long double>>;

/// A product of any size.
template <class Wide>
class LongProduct {
 public:
  void multiply(Wide factor) {
    rest_ *= factor;
    const long double size = std::abs(std::real(rest_)) + std::abs(std::imag(rest_));
    if (size == 0 || (size > 0x1p-500L && size < 0x1p500L)) return;
    const int shift = std::ilogb(size);
    rest_ *= std::ldexp(1.0L, -shift);
    exponent_ += shift;
  }

  /// The product, or a finite stand-in for one that is far outside the range of double.
  Wide value() const {
    constexpr std::int64_t far = std::numeric_limits<long double>::max_exponent / 2;
    if (rest_ == Wide(0)) return 0;
    return exponent_ == 0 ? rest_ : rest_ * std::ldexp(1.0L, static_cast<int>(std::clamp(exponent_, -far, far)));
  }

  Wide sign() const { return rest_ == Wide(0) ? Wide(0) : rest_ / magnitude(); }

  double log_magnitude() const { return std::log(static_cast<double>(magnitude())) + exponent_ * std::numbers::ln2; }

 private:
  long double magnitude() const { return std::sqrt(std::norm(rest_)); }

  Wide rest_ = 1;
  std::int64_t exponent_ = 0;
};

/// LU with partial pivoting, of a column-major matrix. It is many times slower than LAPACK's.
template <class T>
class WideLu {
 public:
  using Wide = WideOf<T>;

  WideLu(const T* matrix, std::int64_t rows, std::int64_t columns)
      : rows_(rows), factors_(matrix, matrix + rows * columns), swaps_(std::min(rows, columns)) {
    for (std::int64_t j = 0; j < columns; ++j) {
      Wide* const column = factors_.data() + j * rows;
      eliminate(column, std::min(j, rows));
      if (j >= rows) continue;
      const auto is_smaller = [](const Wide& a, const Wide& b) { return std::norm(a) < std::norm(b); };
      swaps_[j] = std::max_element(column + j, column + rows, is_smaller) - column;
      for (std::int64_t i = 0; i <= j; ++i) std::swap(factors_[i * rows + j], factors_[i * rows + swaps_[j]]);
      determinant_.multiply(swaps_[j] == j ? column[j] : -column[j]);
      if (column[j] != Wide(0)) {
        for (std::int64_t i = j + 1; i < rows; ++i) column[i] /= column[j];
      } else if (zero_pivot_ == 0) {
        zero_pivot_ = static_cast<int>(j + 1);
      }
    }
  }

  /// Rounds the factors, and counts the swaps from 1, as LAPACK does.
  void write(T* factors, int* swaps) const {
    std::ranges::transform(factors_, factors, [](const Wide& x) { return static_cast<T>(x); });
    std::ranges::transform(swaps_, swaps, [](std::int64_t row) { return static_cast<int>(row + 1); });
  }

  /// The first pivot that is 0, counted from 1, or 0 for none.
  int zero_pivot() const { return zero_pivot_; }
  const LongProduct<Wide>& determinant() const { return determinant_; }

  /// Replaces a right side by `factor` times its solution. The matrix must be square.
  void solve(T* right_side, Wide factor) const {
    std::vector<Wide> x(right_side, right_side + rows_);
    eliminate(x.data(), rows_);
    for (std::int64_t j = rows_ - 1; j >= 0; --j) {
      x[j] /= factors_[j * rows_ + j];
      subtract_column(x.data(), j, 0, j);
      right_side[j] = static_cast<T>(x[j] * factor);
    }
  }

 private:
  /// Applies the first `steps` swaps and columns of L.
  void eliminate(Wide* x, std::int64_t steps) const {
    for (std::int64_t j = 0; j < steps; ++j) std::swap(x[j], x[swaps_[j]]);
    for (std::int64_t j = 0; j < steps; ++j) subtract_column(x, j, j + 1, rows_);
  }

  void subtract_column(Wide* x, std::int64_t j, std::int64_t begin, std::int64_t end) const {
    const Wide weight = x[j];
    if (weight == Wide(0)) return;
    for (std::int64_t i = begin; i < end; ++i) x[i] -= weight * factors_[j * rows_ + i];
  }

  std::int64_t rows_;
  std::vector<Wide> factors_;
  std::vector<std::int64_t> swaps_;
  LongProduct<Wide> determinant_;
  int zero_pivot_ = 0;
};

}  // namespace onefold
