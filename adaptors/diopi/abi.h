// DIOPI's binary interface, in our own names: its types, and the functions that a host gives to a library.
#pragma once

#include <cstdint>

namespace onefold::diopi {

enum class Status : std::int32_t {
  success = 0,
  error = 1,
  no_five_axes = 12,
  not_implemented = 13,
  use_the_cpu = 14,
  unsupported_dtype = 1000,
};

enum class TypeCode : std::int32_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bool_,
  bfloat16,
  tfloat32,
  complex32,
  complex64,
  complex128,
};

enum class Place : std::int32_t { host, device };
enum class Total : std::int32_t { none, mean, sum };
enum class Rounding : std::int32_t { none, trunc, floor };

/// `values` may be null if `count` is 0.
struct Sizes {
  const std::int64_t* values;
  std::int64_t count;
};

struct ScalarValue {
  TypeCode type;
  union {
    double real;
    std::int64_t integer;
  };
};

struct HostContext;
struct HostGenerator;
struct HostTensor;
/// These stand for `HostTensor` too. They let a signature say what becomes of a tensor.
struct UpdatedTensor;
struct AllocatedTensor;

using Int = std::int64_t;
using Text = const char*;
using Scalar = const ScalarValue*;
using Context = HostContext*;
using Generator = HostGenerator*;

// An absent tensor is null.
using Input = const HostTensor*;
using Output = HostTensor*;       ///< The caller allocates it, and so fixes its shape, strides and dtype.
using InOut = UpdatedTensor*;     ///< An input that is also an output.
using Fresh = AllocatedTensor**;  ///< Receives an output that the library allocates through the context.

// A list has the length that the next `Int` parameter gives.
using Inputs = const Input*;
using Outputs = const Output*;
using InOuts = const InOut*;

extern "C" {

Status diopiGetTensorData(Output tensor, void** data);
Status diopiGetTensorDataConst(Input tensor, const void** data);
Status diopiGetTensorShape(Input tensor, Sizes* shape);
/// In elements.
Status diopiGetTensorStride(Input tensor, Sizes* strides);
Status diopiGetTensorDtype(Input tensor, TypeCode* type);
Status diopiGetStream(Context context, void** stream);
/// Row-major if `strides` is null. The context owns the tensor.
Status diopiRequireTensor(Context context, Output* tensor, const Sizes* shape, const Sizes* strides, TypeCode type,
                          Place place);

// A host may lack these, which are then null.
[[gnu::weak]] Status diopiGetTensorDevice(Input tensor, Place* place);
[[gnu::weak]] Status diopiGetCurrentDeviceIndex(std::int8_t* index);
[[gnu::weak]] Status diopiGeneratorGetSeedAndOffset(Generator generator, std::uint64_t* seed, std::uint64_t* offset);
[[gnu::weak]] Status diopiGeneratorSetSeedAndOffset(Generator generator, std::uint64_t seed, std::uint64_t offset);
[[gnu::weak]] Status diopiIsTensorSparse(Input tensor, bool* is_sparse);
[[gnu::weak]] Status diopiGetTensorCrowIndices(Input tensor, Input* row_starts);
[[gnu::weak]] Status diopiGetTensorColIndices(Input tensor, Input* columns);
[[gnu::weak]] Status diopiGetTensorValues(Input tensor, Input* values);
}

}  // namespace onefold::diopi
