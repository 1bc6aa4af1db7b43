#pragma once

#include <array>

#include "compiler/ir/kernel.h"

namespace onefold {

/// A sum of products over strided axes: a matrix product, or a convolution that reads its windows where they lie.
///
/// Its three kernels share one domain, whose `reduced` axes are the summed ones. None of them reduces or checks. Each
/// loader stores one factor to the `tile`, and the epilogue loads the finished sums from there.
struct Contraction {
  /// Stands for memory of the back end's own, which holds one block at a time. Its strides mean nothing.
  static constexpr int tile = -4;

  DType dtype;  ///< Of the factors.
  std::array<Kernel, 2> loaders;
  Kernel epilogue;

  DType sum_dtype() const { return is_half(dtype) ? DType::float32 : dtype; }
  const Dims& extents() const { return epilogue.extents; }
  bool is_summed(int axis) const { return epilogue.reduced[axis] != 0; }
  std::array<Kernel*, 3> kernels() { return {loaders.data(), &loaders[1], &epilogue}; }
  std::array<const Kernel*, 3> kernels() const { return {loaders.data(), &loaders[1], &epilogue}; }

  void split_axis(int axis, std::int64_t inner_extent);
};

/// Merges the axes that every access steps through evenly.
void coalesce(Contraction& contraction);

/// How many points of the domain the access tells apart.
std::int64_t reach_of(const Access& access, const Dims& extents);

/// The access that reaches the most elements. Of an epilogue, it is one that is stored to.
const Access& main_access(const Kernel& kernel);

/// Whether any access but the tile moves along the axis.
bool varies_along(const Kernel& kernel, int axis);

/// Where the factors or the sums lie, if the kernel only moves them between there and the tile. Otherwise null.
const Access* plain_access(const Kernel& kernel);

/// Whether a step along the axis can be undone by steps along others, as with the taps of overlapping windows.
bool overlaps_along(const Access& access, const Dims& extents, int axis);
bool has_windows(const Access& access, const Dims& extents);
bool has_windows(const Contraction& contraction);

/// An equation, then those kernels that do more than move data.
std::string listing(const Contraction& contraction, const BufferNamer& name);

}  // namespace onefold
