#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/contraction/runs.h"
#include "backends/cpu/contraction/tiles.h"

namespace onefold::contraction {

/// What some tiles are to prefetch, in order. It must outlive the walks that it gives.
class PrefetchQueue {
 public:
  /// A block whose last `inner` axis is dense. Strides are in bytes.
  void add(const std::byte* start, const Layout& outer, Range outer_range, const Layout& inner, Range inner_range) {
    const std::int64_t stride = outer.strides.back();
    for_each_run(inner.shape, inner_range, [&](const Dims& column, std::int64_t /*first*/, std::int64_t length) {
      const std::int64_t bytes = length * inner.strides.back();
      const auto left = reinterpret_cast<std::uintptr_t>(start) + dot(column, inner.strides);
      for_each_run(outer.shape, outer_range, [&](const Dims& row, std::int64_t /*first*/, std::int64_t lines) {
        const std::uintptr_t begin = left + dot(row, outer.strides);
        if (stride >= 0 && stride <= bytes + line_bytes) return add(begin, (lines - 1) * stride + bytes);
        for (std::int64_t i = 0; i < lines; ++i) add(begin + i * stride, bytes);
      });
    });
  }

  static Lookahead standing_still() {
    static constexpr Run forever{0, UINTPTR_MAX};
    return {reinterpret_cast<std::uintptr_t>(&forever), &forever, 0};
  }

  /// A walk that takes about this many turns of the tiles.
  Lookahead spread_over(std::int64_t turns, std::int64_t most_bytes_per_turn) {
    if (count_ == 0) return standing_still();
    runs_[count_] = {runs_[count_ - 1].end, UINTPTR_MAX};
    // Each run may waste a turn.
    const std::int64_t useful = turns - static_cast<std::int64_t>(count_);
    const std::int64_t step = useful > 0 ? ceil_div(bytes_, useful) : bytes_;
    return {runs_[0].begin, runs_.data(), std::min(step, most_bytes_per_turn)};
  }

 private:
  void add(std::uintptr_t begin, std::int64_t bytes) {
    if (count_ + 1 == runs_.size()) return;
    runs_[count_++] = {begin, begin + bytes};
    bytes_ += bytes;
  }

  std::array<Run, 512> runs_;
  std::size_t count_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace onefold::contraction
