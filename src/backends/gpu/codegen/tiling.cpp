#include "backends/gpu/codegen/tiling.h"

#include <bit>
#include <set>

namespace onefold::gpu {
namespace {

constexpr int most_vector_width = 8;
constexpr int usual_elements_per_thread = 16;
constexpr int most_elements_per_thread = 32;
constexpr int most_elements_in_registers = 32768;  // half of a multiprocessor's registers
constexpr int sector_bytes = 32;                   // the least that memory moves

int power_of_two_from(std::int64_t count, int least, int most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, least, most)));
}

int widest_vector(const Launch& launch) {
  int narrowest = vector_bytes;
  for (const Instruction& x : launch.program.code) {
    if (is_dense(launch, x) && x.dtype != DType::bool_) narrowest = std::min(narrowest, size_of(x.dtype));
  }
  const int width = std::clamp(vector_bytes / narrowest, 4, most_vector_width);
  for (const Instruction& x : launch.program.code) {
    if (!is_dense(launch, x)) continue;
    const auto is_aligned = [&](std::int64_t bytes) {
      return bytes % std::min(vector_bytes, width * size_of(x.dtype)) == 0;
    };
    const Access& access = launch.accesses[x.slot];
    if (!is_aligned(access.offset) || !std::all_of(access.strides.begin(), access.strides.end() - 1, is_aligned))
      return 1;
  }
  return launch.columns() % width == 0 ? width : 1;
}

class Tiler {
 public:
  Tiler(const Launch& launch, const Target& target, int width)
      : target_(target),
        tiling_{.group_size = usual_group_size(target), .width = width},
        vectors_(launch.columns() / width),
        has_passes_(std::ranges::count(launch.program.blocks, Program::Level::pass, &Program::Block::level) > 1) {
    std::set<int> streams;
    for (const Instruction& x : launch.program.code) {
      if (is_stream(launch, x) && streams.insert(x.slot).second) stream_bytes_ += size_of(x.dtype);
    }
    streams_ = std::max<int>(1, std::ssize(streams));
  }

  Tiling small(Mapping mapping) {
    constexpr int usual_batch = 4;
    if (mapping == Mapping::across) tiling_.team = std::max(1, tiling_.group_size / warp_size);
    if (mapping != Mapping::along) return tiling_;
    for (const int size : {4, warp_size, tiling_.group_size}) {
      tiling_.team = std::min(size, tiling_.group_size);
      if (each() <= usual_batch) break;
    }
    tiling_.row_in_registers = has_passes_ && each() <= 2L * usual_batch;
    if (tiling_.row_in_registers) tiling_.batch = each() <= usual_batch ? usual_batch : 2 * usual_batch;
    return tiling_;
  }

  Tiling map() {
    constexpr int bytes_in_flight = 32;
    constexpr int most_batch = 4;
    const int wanted = bytes_in_flight / (tiling_.width * std::max(stream_bytes_, 4));
    tiling_.batch = power_of_two_from(wanted, 1, most_batch);
    while (tiling_.batch > 1 && vectors_ < std::int64_t{warp_size} * tiling_.batch) tiling_.batch /= 2;
    return tiling_;
  }

  Tiling along() {
    const auto team_for = [&](int elements, int least, int most) {
      return power_of_two_from(ceil_div(vectors_, std::max(1, elements / tiling_.width)), least, most);
    };
    const int for_a_sector = sector_bytes / (tiling_.width * 4);
    const int least = tiling_.width > 1 ? 2 : team_for(4, 1, for_a_sector);
    tiling_.team = team_for(usual_elements_per_thread, std::min(least, tiling_.group_size), tiling_.group_size);
    if (tiling_.team == tiling_.group_size)
      tiling_.team = team_for(most_elements_per_thread, tiling_.team, target_.most_group_size);
    tiling_.group_size = std::max(tiling_.group_size, tiling_.team);
    return batched();
  }

  Tiling across() {
    const int most = std::max(1, target_.most_group_size / warp_size);
    tiling_.team = power_of_two_from(ceil_div(vectors_, usual_elements_per_thread), 1, most);
    tiling_.group_size = std::max(tiling_.group_size, std::min(target_.most_group_size, tiling_.team * warp_size));
    return batched();
  }

  /// Each thread keeps the sums of its columns, so it must hold its part of a row whatever the length.
  Tiling accumulating() {
    const int each_row = usual_elements_per_thread / tiling_.width;
    tiling_.team = power_of_two_from(ceil_div(vectors_, each_row), 1, target_.most_group_size);
    tiling_.group_size = std::max(tiling_.group_size, tiling_.team);
    tiling_.batch = static_cast<int>(each());
    tiling_.row_in_registers = true;
    return tiling_;
  }

 private:
  std::int64_t each() const { return ceil_div(vectors_, tiling_.team); }

  Tiling batched() {
    const std::int64_t elements = each() * tiling_.width;
    const int registers = std::max(streams_, stream_bytes_ / 4);
    tiling_.row_in_registers = has_passes_ && elements <= most_elements_per_thread &&
                               elements * registers * tiling_.group_size <= most_elements_in_registers;
    const int most = std::max(1, usual_elements_per_thread / tiling_.width / registers);
    tiling_.batch = static_cast<int>(tiling_.row_in_registers ? each() : std::min<std::int64_t>(each(), most));
    return tiling_;
  }

  const Target& target_;
  Tiling tiling_;
  std::int64_t vectors_;  ///< In a row.
  bool has_passes_;
  int streams_ = 1;
  int stream_bytes_ = 0;  ///< For one element of each.
};

}  // namespace

bool is_dense(const Launch& launch, const Instruction& x) {
  return (x.opcode == Opcode::load || x.opcode == Opcode::store) &&
         launch.accesses[x.slot].buffer != Launch::row_scratch && launch.program.strides[x.slot] == Stride::unit;
}

bool is_stream(const Launch& launch, const Instruction& x) {
  if (x.opcode != Opcode::load || launch.accesses[x.slot].buffer == Launch::row_scratch) return false;
  const Dims& strides = launch.accesses[x.slot].strides;
  return strides.back() != 0 && (strides[strides.size() - 2] != 0 || launch.rows() == 1);
}

Tiling choose_tiling(const Launch& launch, Mapping mapping, const Target& target, bool vectors) {
  Tiler tiler(launch, target, vectors && mapping != Mapping::across ? widest_vector(launch) : 1);
  if (mapping == Mapping::chunks) return tiler.accumulating();
  // The wait for a launch outlasts a small one. So it has few choices, and a new size seldom means a new kernel.
  if (launch.extents.product() < least_large_size) return tiler.small(mapping);
  if (mapping == Mapping::along) return tiler.along();
  return mapping == Mapping::across ? tiler.across() : tiler.map();
}

}  // namespace onefold::gpu
