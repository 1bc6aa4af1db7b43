#pragma once

#include <cstdint>

#include "onefold/tensor.h"

// No tape or trace sees these calls.
namespace onefold {

/// A 0-D uint64 beside `x`, from the bits and places of its elements. On a device it is queued, and nothing waits.
Tensor checksum_of(const Tensor& x);

/// For a tensor on a device: 0 only if it still has `checksum`, and `earlier` is 0 or undefined. Nothing waits.
Tensor drift_from(const Tensor& checksum, const Tensor& x, const Tensor& earlier);

/// The value of either. It waits for the device.
std::uint64_t word_in(const Tensor& checksum);

}  // namespace onefold
