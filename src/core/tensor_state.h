#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "core/allocator.h"
#include "core/layout.h"
#include "onefold/tensor.h"

namespace onefold {

/// The memory that a tensor and its views share.
struct Storage {
  Storage() {}  // NOLINT(modernize-use-equals-default): `= default` would have `small` cleared
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    if (release) release();
  }

  alignas(16) std::byte small[32];  ///< Holds a few elements without a second allocation.
  Allocation allocation;
  std::function<void()> release;
  bool borrowed = false;
  bool read_only = false;
};

/// All that tracing knows of a tensor.
struct ValueType {
  DType dtype = DType::float32;
  Dims shape;
  bool number = false;

  friend bool operator==(const ValueType&, const ValueType&) = default;
};

/// What a tensor stands for: memory, or a node of a trace.
struct Value {
  ValueType type;
  Dims strides;
  std::byte* data = nullptr;
  std::shared_ptr<Storage> storage;
  Device device;
  std::uint64_t trace = 0;     ///< The trace that it belongs to, or 0.
  int node = -1;               ///< Its node in that trace.
  std::uint64_t identity = 0;  ///< How tapes know it, or 0.

  Layout layout() const { return {type.shape, strides}; }
};

/// Links a tensor with the views made of it while recording. A write then replaces the tensor's value and leaves its
/// memory alone, so the views cannot see it.
struct Aliases {
  bool outdated = false;
};

struct Origin;

struct TensorState {
  static void* operator new(std::size_t bytes);
  static void operator delete(void* state);

  std::atomic<int> references = 1;
  Value value;
  std::shared_ptr<Aliases> aliases;
  std::shared_ptr<const Origin> origin;  ///< Set if it was made by indexing, while recording.
  bool is_alias = false;                 ///< It is one of the views.
};

inline Value& value_of(const Tensor& tensor) { return tensor.state().value; }

/// How many traces this thread is within. There, reading any tensor would fix its present value in the graph.
int& open_traces();

/// Throws if `tensor` is a view that has missed a write.
void check_up_to_date(const Tensor& tensor);

/// A new handle, unrelated to any other.
Tensor make_tensor(Value value);
/// A new handle for a node of a trace.
Tensor make_stand_in(const ValueType& type, Device device, std::uint64_t trace, int node);

/// `Tensor::allocate`, for a type that is known to be valid and its row-major strides.
Tensor allocate_tensor(const ValueType& type, const Dims& strides, Device device = {});

/// The device of the tensors that are not host numbers, or `known` if there are none. Throws if there are two.
std::optional<Device> common_device(std::span<const Tensor> tensors, std::optional<Device> known = std::nullopt);

/// A number that no other call has returned, and not 0.
std::uint64_t unique_id();

}  // namespace onefold
