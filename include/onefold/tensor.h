#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <utility>
#include <vector>

#include "onefold/device.h"
#include "onefold/dims.h"
#include "onefold/dtype.h"
#include "onefold/error.h"

namespace onefold {

struct Subscript;
struct TensorState;

struct BorrowOptions {
  std::optional<Dims> strides = std::nullopt;  ///< In elements. Row-major when absent.
  bool read_only = false;
  std::function<void()> release = nullptr;  ///< Called once no tensor uses the memory, or if borrowing fails.
  Device device = {};                       ///< Whose memory it is.
};

/// A shared handle to a strided array. Copies of the handle are the same tensor.
class Tensor {
 public:
  /// No tensor: an absent optional argument, or "no gradient".
  Tensor() = default;

  /// A host number. It is 0-D, and takes the dtype of a tensor of its kind that it meets.
  template <class T>
  requires std::is_arithmetic_v<T> Tensor(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      const double value = number;
      hold_number(DType::float64, &value);
    } else if constexpr (std::is_same_v<T, bool>) {
      hold_number(DType::bool_, &number);
    } else {
      const auto value = static_cast<std::int64_t>(number);  // NOLINT(bugprone-signed-char-misuse)
      hold_number(std::is_unsigned_v<T> && value < 0 ? DType::uint64 : DType::int64, &value);
    }
  }

  template <ComplexNumber T>
  Tensor(T number) {
    const double parts[] = {number.real(), number.imag()};
    hold_number(DType::complex128, parts);
  }

  /// Uninitialised and row-major.
  static Tensor allocate(const Dims& shape, DType dtype, Device device = {});
  /// A copy of row-major elements in the host's memory.
  static Tensor copy_of(const void* data, const Dims& shape, DType dtype, Device device = default_device());
  /// Uses the caller's memory without a copy. `data` points at element (0, 0, ...) and is aligned for the dtype,
  /// or for its parts if it is complex.
  static Tensor borrow(void* data, const Dims& shape, DType dtype, BorrowOptions options = {});

  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Tensor() {
    if (state_ != nullptr) release();
  }

  bool defined() const { return state_ != nullptr; }
  DType dtype() const;
  /// A host number is on the CPU, but goes with the tensors of any device.
  Device device() const;
  const Dims& shape() const;
  /// The size of one axis, which may be negative.
  std::int64_t shape(std::int64_t axis) const { return shape()[normalize_axis(axis, ndim())]; }
  int ndim() const { return shape().size(); }
  std::int64_t size() const { return shape().product(); }

  /// Whether this is a host number, or arithmetic on host numbers alone.
  bool is_number() const;
  /// Whether this stands for a value inside a composite or `compile`, and so has no data.
  bool is_traced() const;

  /// `index`, with the forms of <onefold/subscript.h>. The result is const so that `x[i] = value`, which would only
  /// rebind a temporary handle, does not compile: write with `assign(x[i], value)`, or `assign(x, {mask}, value)`.
  const Tensor operator[](const Subscript& subscript) const;

  // These read data or its layout, which is an error on a traced tensor.
  const Dims& strides() const;  ///< In elements.
  bool is_contiguous() const;
  bool is_read_only() const;
  void* data() const;  ///< In the memory of its device.

  /// The elements in row-major order, converted as `astype` does.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>> values(size());
    read(values.data(), dtype_of<T>());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// The only element, converted as `astype` does.
  template <class T>
  T item() const {
    check(size() == 1, ErrorKind::shape, "item: the tensor must have one element, got shape ", shape());
    T value;
    read(&value, dtype_of<T>());
    return value;
  }

  /// For the library's own use.
  explicit Tensor(TensorState* adopted) : state_(adopted) {}
  TensorState& state() const;

 private:
  void hold_number(DType dtype, const void* value);
  void read(void* destination, DType dtype) const;
  void release();

  TensorState* state_ = nullptr;
};

using Tensors = std::vector<Tensor>;

/// The values, the shape unless they show it, the dtype, and the device unless that is the CPU. Above 1,000 elements,
/// only the ends of each axis are shown.
std::ostream& operator<<(std::ostream& stream, const Tensor& x);

/// `x` itself if it is on `device`, and otherwise a row-major copy there. Gradients flow back through it.
Tensor to_device(const Tensor& x, Device device);

/// Where an operator writes its result: a new tensor by default, or `into(tensor)`.
///
/// The tensor must have the result's shape, and a dtype of the result's kind or a higher one. It may have any strides
/// under which it does not overlap itself, and it may overlap the inputs. After an error it is unchanged, unless
/// a checkpoint has stopped long work that had begun to write.
struct Out {
  const Tensor* tensor = nullptr;
};

inline Out into(const Tensor& tensor) { return {&tensor}; }

}  // namespace onefold
