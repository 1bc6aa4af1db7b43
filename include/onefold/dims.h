#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <span>

namespace onefold {

inline constexpr int max_rank = 12;

/// A shape, strides or a list of axes: up to `max_rank` integers, held inline.
class Dims {
 public:
  using value_type = std::int64_t;

  Dims() {}  // NOLINT(modernize-use-equals-default): `= default` would have `Dims{}` clear the unused values
  Dims(std::initializer_list<std::int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  static Dims filled(int count, std::int64_t value);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* begin() { return values_; }
  std::int64_t* end() { return values_ + size_; }
  const std::int64_t* begin() const { return values_; }
  const std::int64_t* end() const { return values_ + size_; }
  std::int64_t& operator[](std::int64_t i) { return values_[i]; }
  std::int64_t operator[](std::int64_t i) const { return values_[i]; }
  std::int64_t& back() { return values_[size_ - 1]; }
  std::int64_t back() const { return values_[size_ - 1]; }

  void push_back(std::int64_t value) {
    if (size_ == max_rank) too_many();
    values_[size_++] = value;
  }
  void insert(int position, std::int64_t value);
  void erase(int position);
  bool contains(std::int64_t value) const { return std::find(begin(), end(), value) != end(); }

  /// The number of elements of a shape.
  std::int64_t product() const {
    std::int64_t result = 1;
    for (const std::int64_t value : *this) result *= value;
    return result;
  }

  friend bool operator==(const Dims& a, const Dims& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

 private:
  [[noreturn]] static void too_many();

  int size_ = 0;
  std::int64_t values_[max_rank];
};

std::ostream& operator<<(std::ostream& stream, const Dims& dims);

/// Turns an axis in [-rank, rank) into one in [0, rank), or throws.
int normalize_axis(std::int64_t axis, int rank);

/// The axes that a reduction runs over: one, several, or all of them (`all_axes`).
class Axes {
 public:
  Axes() = default;
  template <std::integral Axis>
  Axes(Axis axis) : listed_(Dims{static_cast<std::int64_t>(axis)}) {}
  Axes(std::initializer_list<std::int64_t> axes) : listed_(Dims(axes)) {}
  Axes(const std::optional<Dims>& axes) : listed_(axes) {}
  Axes(const Dims& axes) : listed_(axes) {}

  const std::optional<Dims>& listed() const { return listed_; }

  /// Sorted and in [0, rank). An axis out of range, or named twice, is an error.
  Dims normalized(int rank) const;

 private:
  std::optional<Dims> listed_;
};

inline const Axes all_axes;

}  // namespace onefold
