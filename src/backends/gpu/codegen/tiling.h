#pragma once

#include "backends/gpu/codegen/geometry.h"
#include "backends/gpu/codegen/source.h"
#include "compiler/ir/program.h"

namespace onefold::gpu {

inline constexpr int warp_size = 32;
inline constexpr int vector_bytes = 16;

/// How the elements of a launch are dealt out to threads.
struct Tiling {
  int group_size = 1;
  int width = 1;  ///< Adjacent elements that a thread takes at a time: a vector.
  int team = 1;   ///< Threads that share the reductions of a row.
  int batch = 1;  ///< Vectors that a thread loads before it uses the first, so that their waits overlap.
  bool row_in_registers = false;  ///< One batch covers the row, and stays in registers from pass to pass.
};

/// `launch` must use no scratch. Without `vectors`, the width is 1.
Tiling choose_tiling(const Launch& launch, Mapping mapping, const Target& target, bool vectors);

/// Whether the instruction reads or writes adjacent elements of memory.
bool is_dense(const Launch& launch, const Instruction& x);

/// Whether it loads elements that other rows and columns do not, and so must wait for memory and not for a cache.
bool is_stream(const Launch& launch, const Instruction& x);

}  // namespace onefold::gpu
