#include "host.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "onefold/ops/creation.h"
#include "onefold/plugins.h"

namespace onefold::diopi {
namespace {

/// By `TypeCode`. tfloat32 is stored as float32.
constexpr std::array<std::optional<DType>, 17> dtypes{
    DType::int8,     DType::uint8,   DType::int16,   DType::uint16,    DType::int32,     DType::uint32,
    DType::int64,    DType::uint64,  DType::float16, DType::float32,   DType::float64,   DType::bool_,
    DType::bfloat16, DType::float32, std::nullopt,   DType::complex64, DType::complex128};

DType dtype_coded(TypeCode code) {
  const auto position = static_cast<std::size_t>(code);
  check(position < dtypes.size() && dtypes[position], ErrorKind::dtype, "no dtype has the code ",
        static_cast<int>(code));
  return *dtypes[position];
}

void check_host(Status status, const char* function) {
  check(status == Status::success, ErrorKind::state, "the host's ", function, " gave status ",
        static_cast<int>(status));
}

Dims dims_of(Sizes sizes) {
  check(sizes.count >= 0 && sizes.count <= max_rank, ErrorKind::shape, "a tensor may have at most ", max_rank,
        " axes, got ", sizes.count);
  return Dims(std::span(sizes.values, sizes.count));
}

Dims shape_of(Input handle) {
  Sizes shape{};
  check_host(diopiGetTensorShape(handle, &shape), "diopiGetTensorShape");
  return dims_of(shape);
}

bool is_sparse(Input handle) {
  bool sparse = false;
  return diopiIsTensorSparse != nullptr && diopiIsTensorSparse(handle, &sparse) == Status::success && sparse;
}

/// Making a handle costs more than a small call does, and frameworks come back to the same addresses and numbers.
/// These own none of the host's memory.
template <class Entry>
Entry& recent(std::uint64_t key) {
  constexpr int bits = 8;
  thread_local std::vector<Entry> entries(1 << bits);
  return entries[key * 0x9e3779b97f4a7c15U >> (64 - bits)];
}

struct Borrowed {
  const void* data = nullptr;
  TypeCode code{};
  Device device;
  Dims shape;
  Dims strides;
  Tensor tensor;
};

struct Number {
  TypeCode code{};
  std::uint64_t bits = 0;
  Tensor tensor;
};

bool are_equal(const Dims& dims, Sizes sizes) {
  if (dims.size() != sizes.count) return false;
  for (int i = 0; i < dims.size(); ++i) {
    if (dims[i] != sizes.values[i]) return false;
  }
  return true;
}

Tensor new_number(TypeCode code, std::uint64_t bits) {
  const DType dtype = dtype_coded(code);
  check(!is_complex(dtype), ErrorKind::dtype, "a scalar must be real, got ", dtype);
  if (is_floating(dtype)) return std::bit_cast<double>(bits);
  if (dtype == DType::bool_) return bits != 0;
  return dtype == DType::uint64 ? Tensor(bits) : Tensor(static_cast<Int>(bits));
}

Device device_named(const std::string& name) {
  return blaming("ONEFOLD_DIOPI_DEVICE", [&] {
    if (name.find('/') != std::string::npos) return load_plugin(name);
    check(!name.starts_with("opencl"), ErrorKind::value, "OpenCL's memory has no addresses to share, got ", name);
    return Device(name);
  });
}

Device chosen_device() {
  static const std::string name = [] {
    const char* setting = std::getenv("ONEFOLD_DIOPI_DEVICE");
    return setting != nullptr && *setting != 0 ? setting : "cpu";
  }();
  static const Device device = [] {
    try {
      return device_named(name);
    } catch (const Error& error) {
      fail(ErrorKind::state, error.what());  // keeps the setting's name when the call's is put in front
    }
  }();
  if (device.is_cpu() || name != "cuda" || diopiGetCurrentDeviceIndex == nullptr) return device;
  std::int8_t index = 0;
  check_host(diopiGetCurrentDeviceIndex(&index), "diopiGetCurrentDeviceIndex");
  return index == 0 ? device : Device("cuda:" + std::to_string(index));
}

}  // namespace

Session::Session(Context context) : context_(context), device_(chosen_device()), device_scope_(device_) {
  if (device_.is_cpu() || !cuda::ordinal(device_)) return;
  check(context != nullptr, ErrorKind::value, "a context is needed for its stream, got null");
  void* stream = nullptr;
  check_host(diopiGetStream(context, &stream), "diopiGetStream");
  stream_scope_.emplace(device_, static_cast<cuda::Stream>(stream));
}

Tensor Session::borrow(Input handle) const {
  if (handle == nullptr) return {};
  if (is_sparse(handle)) throw NotImplemented{"the tensor must be dense, got a sparse one"};
  const void* data = nullptr;
  Sizes shape{};
  Sizes strides{};
  TypeCode code{};
  Place place = Place::device;
  check_host(diopiGetTensorDataConst(handle, &data), "diopiGetTensorDataConst");
  check_host(diopiGetTensorShape(handle, &shape), "diopiGetTensorShape");
  check_host(diopiGetTensorStride(handle, &strides), "diopiGetTensorStride");
  check_host(diopiGetTensorDtype(handle, &code), "diopiGetTensorDtype");
  if (!device_.is_cpu() && diopiGetTensorDevice != nullptr) {
    check_host(diopiGetTensorDevice(handle, &place), "diopiGetTensorDevice");
  }
  const Device device = place == Place::host ? Device() : device_;
  auto& known = recent<Borrowed>(reinterpret_cast<std::uintptr_t>(data));
  if (!known.tensor.defined() || known.data != data || known.code != code || known.device != device ||
      !are_equal(known.shape, shape) || !are_equal(known.strides, strides)) {
    known.tensor = {};  // so that an error leaves no match
    known.data = data;
    known.code = code;
    known.device = device;
    known.shape = dims_of(shape);
    known.strides = dims_of(strides);
    known.tensor = Tensor::borrow(const_cast<void*>(data), known.shape, dtype_coded(code),
                                  {.strides = known.strides, .device = device});
  }
  return known.tensor;
}

Output Session::hand_over(const Tensor& x) const {
  check(context_ != nullptr, ErrorKind::value, "a context is needed to allocate the result, got null");
  const Sizes shape{x.shape().begin(), x.ndim()};
  const auto code = static_cast<TypeCode>(std::ranges::find(dtypes, x.dtype()) - dtypes.begin());
  Output handle = nullptr;
  check_host(diopiRequireTensor(context_, &handle, &shape, nullptr, code, Place::device), "diopiRequireTensor");
  copy(x, into(borrow(handle)));
  return handle;
}

void Session::finish() const {
  // A plug-in's queue is its own, so the host cannot wait for it.
  if (!device_.is_cpu() && !stream_scope_) synchronize(device_);
}

Tensor number_of(const ScalarValue& scalar) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &scalar.integer, sizeof bits);
  auto& known = recent<Number>(bits ^ bits >> 32);
  if (!known.tensor.defined() || known.code != scalar.type || known.bits != bits) {
    known = {scalar.type, bits, new_number(scalar.type, bits)};
  }
  return known.tensor;
}

RandomState state_of(Generator generator) {
  static std::atomic<std::uint64_t> next = 0;
  if (generator == nullptr) return {0, next.fetch_add(offset_step) + 1};  // an offset that no generator has
  if (diopiGeneratorGetSeedAndOffset == nullptr || diopiGeneratorSetSeedAndOffset == nullptr) {
    throw NotImplemented{"the host's generators must have a seed and an offset"};
  }
  RandomState state{};
  check_host(diopiGeneratorGetSeedAndOffset(generator, &state.seed, &state.offset), "diopiGeneratorGetSeedAndOffset");
  return state;
}

void advance(Generator generator, RandomState used) {
  check_host(diopiGeneratorSetSeedAndOffset(generator, used.seed, used.offset + offset_step),
             "diopiGeneratorSetSeedAndOffset");
}

CompressedRows compressed_rows_of(Input handle) {
  check(handle != nullptr, ErrorKind::value, "a matrix is needed, got null");
  if (!is_sparse(handle)) return {nullptr, nullptr, handle, shape_of(handle)};
  if (diopiGetTensorCrowIndices == nullptr || diopiGetTensorColIndices == nullptr || diopiGetTensorValues == nullptr) {
    throw NotImplemented{"the host must give the parts of a sparse tensor"};
  }
  CompressedRows parts{.shape = shape_of(handle)};
  check_host(diopiGetTensorCrowIndices(handle, &parts.row_starts), "diopiGetTensorCrowIndices");
  check_host(diopiGetTensorColIndices(handle, &parts.columns), "diopiGetTensorColIndices");
  check_host(diopiGetTensorValues(handle, &parts.values), "diopiGetTensorValues");
  return parts;
}

}  // namespace onefold::diopi
