// The host's tensors, generators and stream, as Onefold sees them.
#pragma once

#include <cstdint>
#include <optional>

#include "abi.h"
#include "onefold/cuda.h"
#include "onefold/long_work.h"
#include "onefold/tensor.h"

namespace onefold::diopi {

/// Thrown for a valid call that this library does not serve, so that the framework may fall back.
struct NotImplemented {
  const char* what;
};

/// While it lives, this thread works on the device that `ONEFOLD_DIOPI_DEVICE` names, in the context's stream.
class Session {
 public:
  explicit Session(Context context);

  Device device() const { return device_; }

  /// The host's memory, without a copy. It is undefined for null, and on the CPU for a tensor that is marked so.
  Tensor borrow(Input handle) const;
  /// A new tensor of the context, with the values of `x`.
  Output hand_over(const Tensor& x) const;
  /// Returns once the host may use the results.
  void finish() const;

 private:
  WithoutLongWorkHook unhooked_;  ///< Python's would run signal handlers, and release a GIL that the host counts on.
  Context context_;
  Device device_;
  DeviceScope device_scope_;
  std::optional<cuda::StreamScope> stream_scope_;
};

/// A host number.
Tensor number_of(const ScalarValue& scalar);

struct RandomState {
  std::uint64_t seed;
  std::uint64_t offset;
};

/// Frameworks keep a generator's offset at a multiple of 4.
inline constexpr std::uint64_t offset_step = 4;

/// Where the generator stands. For null, each call gives a new state of one sequence for the process.
RandomState state_of(Generator generator);
/// Moves the generator past `used`.
void advance(Generator generator, RandomState used);

struct CompressedRows {
  Input row_starts;
  Input columns;
  Input values;
  Dims shape;
};

/// The parts of a matrix in CSR form. A dense tensor has only values.
CompressedRows compressed_rows_of(Input handle);

}  // namespace onefold::diopi
