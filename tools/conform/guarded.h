#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "onefold/tensor.h"

// Data reaches and leaves a device here by plain copies of bytes, so that no kernel under test takes part.
namespace onefold::conform {

enum class Layout : std::uint8_t {
  contiguous,
  transposed,  ///< Column-major.
  sliced,      ///< Every second element, with gaps between the rows.
  reversed,
  broadcast,  ///< Stride 0 on the first axis.
  unaligned,  ///< Contiguous, from one element past an aligned address.
};

// In every dtype these bytes make a large, finite value. They differ, so that copying an input's guard shows.
inline constexpr std::byte result_poison{0x7b};
inline constexpr std::byte operand_poison{0x5d};

/// A tensor in the middle of a larger block that is filled with poison.
class Guarded {
 public:
  /// Holds the row-major host tensor `values`, or poison if that is undefined.
  Guarded(const Dims& shape, DType dtype, Layout layout, Device device, std::byte poison, const Tensor& values = {});

  const Tensor& tensor() const { return tensor_; }

  /// The first element of the block that has changed, counted from the tensor's element (0, 0, ...).
  std::optional<std::int64_t> first_change(bool tensor_may_change) const;

 private:
  Tensor original_;
  Tensor block_;
  Tensor tensor_;
  std::int64_t start_ = 0;
};

/// A row-major copy on the host.
Tensor fetch(const Tensor& x);

/// Leaves poison in the cached blocks that the device's next tensors of this size will be given.
void poison_next(std::int64_t size, DType dtype, Device device);

}  // namespace onefold::conform
