#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace onefold {

/// A `std::vector` of plain values that allocates nothing for its first `N`. Moving it moves those, so pointers to
/// them do not survive a move. What is inserted must not come from the vector itself.
template <class T, std::size_t N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would have `{}` clear the unused values
  explicit SmallVector(std::size_t count, T value = {}) { resize(count, value); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  template <std::ranges::contiguous_range Range>
  requires std::is_same_v<std::ranges::range_value_t<Range>, T> SmallVector(const Range& values) {
    append(values.begin(), values.end());
  }

  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    free();
    take(other);
    return *this;
  }
  ~SmallVector() { free(); }

  operator std::vector<T>() const { return {begin(), end()}; }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& front() { return data_[0]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void clear() { size_ = 0; }
  void reserve(std::size_t count) {
    if (count > capacity_) grow(count);
  }
  void resize(std::size_t count, T value = {}) {
    reserve(count);
    if (count > size_) std::uninitialized_fill(end(), data_ + count, value);
    size_ = static_cast<unsigned>(count);
  }
  /// Appends `count` values for the caller to write.
  T* extend(std::size_t count) {
    reserve(size_ + count);
    return data_ + std::exchange(size_, static_cast<unsigned>(size_ + count));
  }
  void push_back(T value) { std::construct_at(extend(1), value); }
  template <class Iterator>
  void append(Iterator first, Iterator last) {
    // A loop, since a call to `memmove` costs more than a few values do.
    for (T* next = extend(std::distance(first, last)); first != last; ++first) std::construct_at(next++, *first);
  }
  template <class Iterator>
  void insert(const T* position, Iterator first, Iterator last) {
    const std::ptrdiff_t at = position - data_;
    const std::ptrdiff_t before = size_;
    append(first, last);
    if (at != before) std::rotate(data_ + at, data_ + before, end());
  }
  void insert(const T* position, std::initializer_list<T> values) { insert(position, values.begin(), values.end()); }

  friend bool operator==(const SmallVector& a, const SmallVector& b) { return std::ranges::equal(a, b); }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  void free() {
    if (data_ != local()) std::allocator<T>().deallocate(data_, capacity_);
  }

  void take(SmallVector& other) {
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
    data_ = other.data_ == other.local() ? local() : std::exchange(other.data_, other.local());
    std::memcpy(local_, other.local_, sizeof(local_));
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t capacity = std::max(count, std::size_t{2} * capacity_);
    if (!std::in_range<unsigned>(capacity)) throw std::bad_alloc();
    T* const larger = std::allocator<T>().allocate(capacity);
    std::uninitialized_copy(begin(), end(), larger);
    free();
    data_ = larger;
    capacity_ = static_cast<unsigned>(capacity);
  }

  alignas(T) std::byte local_[N * sizeof(T)];
  T* data_ = local();
  unsigned size_ = 0;
  unsigned capacity_ = N;
};

}  // namespace onefold
