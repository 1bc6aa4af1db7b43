#pragma once

#include <cstdint>

namespace onefold {

/// Every choice that depends on a processor's caches, prefetchers or execution units. The defaults suit most x86 cores,
/// and the table in tuning.cpp lists those that differ.
struct Tuning {
  // Prefetching, and stores.
  std::int64_t prefetch_distance = 2048;         ///< In bytes, from one short row to a later one.
  std::int64_t stream_prefetch_distance = 2048;  ///< In bytes, along an unbroken stream.
  /// A smaller output may well be in the second-level cache from an earlier use of its memory.
  std::int64_t least_bytes_to_prefetch = 512 << 10;
  /// A simple map that reads and writes less than this in all neither prefetches nor writes past the cache.
  std::int64_t most_bytes_of_a_cached_map = 0;
  /// An output this large would only push its own inputs out of the last-level cache, so it is written past the cache.
  std::int64_t least_bytes_to_stream = 16 << 20;
  bool streams_on_avx512 = true;  ///< If not, that path prefetches such an output instead.

  // Instructions.
  bool widened_sums_use_fma = false;  ///< A float64 sum of converted terms adds them as term * 1 + sum.
  bool widens_in_registers = false;   ///< On AVX-512, a float32 becomes a float64 without a trip through memory.

  // Tiles of fused kernels.
  std::int64_t accumulators_per_tile = 2048;    ///< They stay in the first-level cache.
  std::int64_t bytes_per_flat_tile = 16 << 10;  ///< Of transposed copies, which also stay there.
  std::int64_t bytes_per_square_tile = 64 << 10;
  std::int64_t bytes_per_wide_tile = 256 << 10;
  std::int64_t most_bytes_per_tile = 512 << 10;  ///< They stay in the second-level cache.

  // Stripes.
  std::int64_t least_bytes_to_stripe = 256 << 10;  ///< A smaller product stays in the cache as it is.
  std::int64_t least_stripe_bytes = 32 << 10;
  std::int64_t most_stripe_bytes = 512 << 10;             ///< A larger one would leave the second-level cache anyway.
  std::int64_t most_bytes_shared_by_stripes = 128 << 10;  ///< Each stripe packs or reads that operand again.

  // Products.
  std::int64_t most_packed_bytes = 384 << 10;      ///< They stay in the second-level cache.
  std::int64_t most_second_level_bytes = 1 << 20;  ///< A larger operand is not there, and is prefetched.
  std::int64_t most_last_level_bytes = 8 << 20;    ///< A smaller operand is cheap to read again.
  std::int64_t most_stride_in_place = 512;         ///< Further apart, the words of a row crowd into few cache sets.
};

/// That of this processor.
const Tuning& tuning();

}  // namespace onefold
