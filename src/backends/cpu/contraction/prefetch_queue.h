#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/contraction/tiles.h"

namespace onefold::contraction {

/// Lines of memory, each `bytes` long.
struct Region {
  const std::byte* start = nullptr;
  std::int64_t lines = 0;
  std::int64_t stride = 0;
  std::int64_t bytes = 0;
};

/// What some tiles are to prefetch, in order. It must outlive the walks that it gives.
class PrefetchQueue {
 public:
  void add(const Region& region) {
    const bool is_one_run = region.stride == region.bytes;
    const std::int64_t lines = is_one_run ? 1 : region.lines;
    const std::int64_t bytes = is_one_run ? region.lines * region.bytes : region.bytes;
    for (std::int64_t i = 0; i < lines && count_ + 1 < runs_.size(); ++i) {
      const auto begin = reinterpret_cast<std::uintptr_t>(region.start + i * region.stride);
      runs_[count_++] = {begin, begin + bytes};
      bytes_ += bytes;
    }
  }

  Lookahead standing_still() {
    runs_[0] = {reinterpret_cast<std::uintptr_t>(this), UINTPTR_MAX};
    return {runs_[0].begin, runs_.data(), 0};
  }

  /// A walk over at least one run, which takes about this many turns of `tile`.
  Lookahead spread_over(std::int64_t turns, const TileLoop& tile) {
    runs_[count_] = {runs_[count_ - 1].end, UINTPTR_MAX};
    // Each run may waste a turn.
    const std::int64_t useful = turns - static_cast<std::int64_t>(count_);
    const std::int64_t step = useful > 0 ? (bytes_ + useful - 1) / useful : bytes_;
    return {runs_[0].begin, runs_.data(), step < tile.most_bytes_per_turn ? step : tile.most_bytes_per_turn};
  }

 private:
  std::array<Run, 512> runs_;
  std::size_t count_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace onefold::contraction
