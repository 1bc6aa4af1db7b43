#pragma once

#include <optional>

#include "backends/cpu/library/magnitudes.h"
#include "backends/cpu/library/wide_lu.h"

namespace onefold {

/// The LU factorisation of one finite matrix after another. LAPACK does the work, unless that leaves the range.
template <class T>
class Eliminator {
 public:
  using Real = fortran::Real<T>;
  using Wide = WideOf<T>;

  /// `matrix` must outlive the other calls. `factors` and `swaps` are memory for as many elements, and for a column.
  void factorize(const T* matrix, int rows, int columns, T* factors, int* swaps) {
    matrix_ = matrix;
    rows_ = rows;
    columns_ = columns;
    factors_ = factors;
    swaps_ = swaps;
    wide_.reset();
    std::copy_n(matrix, rows_ * columns_, factors);
    Call::getrf(rows, columns, factors, rows, swaps, zero_pivot_);
    is_in_range_ = stayed_in_range();
    if (!is_in_range_) zero_pivot_ = wide().zero_pivot();
  }

  /// The first pivot that is 0, counted from 1, or 0 for none.
  int zero_pivot() const { return zero_pivot_; }

  /// Leaves the factors and the swaps in the memory that `factorize` was given. Only this takes an oblong matrix.
  void write_factors() {
    if (!is_in_range_) wide().write(factors_, swaps_);
  }

  LongProduct<Wide> determinant() {
    if (!is_in_range_) return wide().determinant();
    LongProduct<Wide> product;
    for (std::int64_t i = 0; i < rows_; ++i) product.multiply(swaps_[i] == i + 1 ? pivot(i) : -pivot(i));
    return product;
  }

  /// Sets `x` to `factor` times the solutions for the columns of `b`. No pivot may be 0.
  void solve(const T* b, T* x, int columns, Wide factor = 1) {
    std::copy_n(b, rows_ * columns, x);
    const auto side = static_cast<int>(rows_);
    int info = 0;
    if (is_in_range_) Call::getrs("N", side, columns, factors_, side, swaps_, x, side, info, 1);
    for (int j = 0; j < columns; ++j, b += rows_, x += rows_) {
      if (is_in_range_ && is_trusted(b, x)) {
        if (factor != Wide(1)) std::transform(x, x + rows_, x, [&](T value) { return T(Wide(value) * factor); });
      } else {
        std::copy_n(b, rows_, x);
        wide().solve(x, factor);
      }
    }
  }

 private:
  using Call = fortran::Routines<T>;
  using Limits = std::numeric_limits<Real>;

  T pivot(std::int64_t i) const { return factors_[i * rows_ + i]; }

  const WideLu<T>& wide() {
    if (!wide_) wide_.emplace(matrix_, rows_, columns_);
    return *wide_;
  }

  bool stayed_in_range() {
    const Real largest = largest_part(factors_, rows_ * columns_);
    if (!(largest < std::sqrt(Limits::max()) / 16)) return false;
    // A multiplier that underflows is wrong by the smallest number at most, and then meets an element of U.
    smallest_safe_ = std::max<Real>(largest, 1) * (Limits::min() / Limits::epsilon());
    for (std::int64_t i = 0; i < std::min(rows_, columns_); ++i) {
      const T value = pivot(i);
      if (value != T(0) && largest_part(&value, 1) < smallest_safe_) return false;
    }
    return zero_pivot_ == 0 ||
           !(has_tiny_element(matrix_, rows_ * columns_) || has_tiny_element(factors_, rows_ * columns_));
  }

  /// Whether LAPACK's solution `x` for the column `b` stands.
  bool is_trusted(const T* b, const T* x) const {
    const Real size = largest_part(b, rows_);
    return size == 0 || !std::isfinite(size) || (size >= smallest_safe_ && std::isfinite(largest_part(x, rows_)));
  }

  const T* matrix_ = nullptr;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  T* factors_ = nullptr;
  int* swaps_ = nullptr;
  int zero_pivot_ = 0;
  bool is_in_range_ = true;
  Real smallest_safe_ = 0;  ///< Beside a value of this size, what underflowed does not count.
  std::optional<WideLu<T>> wide_;
};

}  // namespace onefold
