#include "backends/cpu/contraction/block_kernel.h"

#include <bit>
#include <cmath>

#include "compiler/schedule/loop_nest.h"

namespace onefold::contraction {
namespace {

constexpr std::int64_t least_strip_columns = 8;

/// Some axes of a kernel, merged wherever all its accesses allow.
struct Merged {
  Dims extents;
  Dims axes;  ///< For each extent, the innermost axis that it spans.

  Merged(const Kernel& kernel, const Dims& listed) {
    for (const std::int64_t axis : listed) {
      const auto continues = [&](const Access& x) {
        return x.buffer == Contraction::tile || x.strides[axes.back()] == x.strides[axis] * kernel.extents[axis];
      };
      if (!axes.empty() && std::ranges::all_of(kernel.accesses, continues)) {
        extents.back() *= kernel.extents[axis];
        axes.back() = axis;
      } else {
        extents.push_back(kernel.extents[axis]);
        axes.push_back(axis);
      }
    }
    if (axes.empty()) extents.push_back(1);
  }

  Dims strides_of(const Access& access, int scale) const {
    return axes.empty() ? Dims{0} : picked(access.strides, axes, scale);
  }
};

Program strip_of(const Launch& launch, std::int64_t columns) {
  Program strip = launch.program;
  strip.strip_columns = static_cast<int>(columns);
  for (const Access& access : launch.accesses) strip.moves_down.push_back(access.strides[0] != 0);
  // A bound that is known to be no NaN saves two instructions.
  for (const Instruction& x : strip.code) {
    if (!(x.is(Primitive::min) || x.is(Primitive::max)) || !is_floating(x.dtype)) continue;
    Instruction& bound = strip.code[x.operands[1]];
    if (bound.opcode != Opcode::parameter) continue;
    const Bits bits = launch.parameters[bound.slot];
    if (!std::isnan(std::bit_cast<double>(convert_bits(bits, x.dtype, DType::float64))))
      bound = {.dtype = x.dtype, .bits = bits};
  }
  return strip;
}

}  // namespace

BlockKernel::BlockKernel(const Kernel& kernel, const Dims& batch, const Dims& outer, const Dims& inner,
                         const ProgramCompiler& compile, std::initializer_list<std::int64_t> usual_widths) {
  const Merged rows(kernel, outer);
  const Merged columns(kernel, inner);
  outer_ = rows.extents;
  inner_ = columns.extents;
  // The program has just the two loops. Each access carries its slot through the scheduler, which may reorder them.
  Kernel loops{{outer_.back(), inner_.back()}, {0, 0}, kernel.code};
  for (const Access& x : kernel.accesses) {
    const auto slot = static_cast<int>(loops.accesses.size());
    const Dims strides = x.buffer == Contraction::tile
                             ? Dims{inner_.back(), 1}
                             : Dims{rows.strides_of(x, 1).back(), columns.strides_of(x, 1).back()};
    loops.accesses.push_back(x.buffer == Access::no_buffer ? Access{x.buffer, slot, strides}
                                                           : Access{slot, 0, strides});
  }
  Launch launch = make_launch(std::move(loops), {});
  places_.resize(launch.accesses.size());
  for (const Instruction& x : launch.program.code) {
    if (!x.has_access()) continue;
    const bool is_index = x.opcode == Opcode::iota;
    const Access& access = kernel.accesses[is_index ? launch.accesses[x.slot].offset : launch.accesses[x.slot].buffer];
    const int size = is_index ? 1 : size_of(x.dtype);
    places_[x.slot] = {access.buffer,
                       access.offset * size,
                       picked(access.strides, batch, size),
                       rows.strides_of(access, size),
                       columns.strides_of(access, size),
                       size};
  }
  parameters_ = launch.parameters;
  routine_ = compile(launch.program).routine;
  for (const std::int64_t width : usual_widths) {
    if (width % least_strip_columns == 0 && width <= inner_.back())
      strips_.emplace_back(width, compile(strip_of(launch, width)).routine);
  }
}

std::intptr_t BlockKernel::Place::start(const Item& item) const {
  return reinterpret_cast<std::intptr_t>(buffer >= 0 ? item.buffers[buffer] : nullptr) + offset +
         dot(item.position, batch_strides);
}

bool BlockKernel::Place::is_bulk() const {
  const std::int64_t stride = inner_strides.back();
  return buffer >= 0 && (stride == element_bytes || stride == 2L * element_bytes) && outer_strides.back() != 0;
}

void BlockKernel::run(const Item& item, Range outer, Range inner, std::byte* tile, std::int64_t tile_stride) const {
  SmallVector<Cursor, 16> cursors(places_.size(), {});
  SmallVector<std::intptr_t, 16> starts(places_.size(), 0);
  for_each_run(inner_, inner, [&](const Dims& column, std::int64_t first_column, std::int64_t columns) {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const Place& x = places_[i];
      const bool is_tile = x.buffer == Contraction::tile;
      cursors[i] =
          is_tile ? Cursor{0, tile_stride, x.element_bytes} : Cursor{0, x.outer_strides.back(), x.inner_strides.back()};
      starts[i] = is_tile ? reinterpret_cast<std::intptr_t>(tile) + first_column * x.element_bytes
                          : x.start(item) + dot(column, x.inner_strides);
    }
    const Routine* routine = routine_.get();
    for (const auto& [width, strip] : strips_) routine = width == columns ? strip.get() : routine;
    for_each_run(outer_, outer, [&](const Dims& row, std::int64_t first_row, std::int64_t rows) {
      for (std::size_t i = 0; i < places_.size(); ++i) {
        const Place& x = places_[i];
        cursors[i].address =
            starts[i] + (x.buffer == Contraction::tile ? first_row * tile_stride : dot(row, x.outer_strides));
      }
      routine->run({rows, columns, parameters_.data(), cursors.data(), nullptr});
    });
  });
}

void BlockKernel::prefetch(const Item& item, Range outer, Range inner, PrefetchQueue& queue) const {
  for (const Place& x : places_) {
    if (!x.is_bulk()) continue;
    queue.add(reinterpret_cast<const std::byte*>(x.start(item)), {outer_, x.outer_strides}, outer,
              {inner_, x.inner_strides}, inner);
  }
}

std::int64_t BlockKernel::bytes_to_prefetch() const {
  std::int64_t bytes = 0;
  for (const Place& x : places_) bytes += x.is_bulk() ? x.inner_strides.back() : 0;
  return bytes;
}

}  // namespace onefold::contraction
