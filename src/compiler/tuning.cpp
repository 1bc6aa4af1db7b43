#include "compiler/tuning.h"

namespace onefold {
namespace {

Tuning look_up() {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool is_family_19h = __builtin_cpu_is("amdfam19h");
  const struct {
    bool matches;
    Tuning tuning;
  } table[] = {
      // AMD's adders also convert, so a widened term goes to the multipliers. The sum is the same.
      // Zen 3 and 4 read dense streams more slowly if the program asks for lines far ahead of their own prefetchers.

      // Zen 4: the short distance makes reductions beyond the cache 20 to 35% faster.
      {is_family_19h && __builtin_cpu_supports("avx512f"),
       {.stream_prefetch_distance = 128, .widened_sums_use_fma = true}},
      // Zen 3: it gains 11 to 17% where there are several streams.
      {is_family_19h, {.stream_prefetch_distance = 512, .widened_sums_use_fma = true}},
      // Zen 5: prefetching from the last-level cache makes a map 10% slower, and widening in memory a sum.
      {__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f"),
       {.most_bytes_of_a_cached_map = 32 << 20, .widened_sums_use_fma = true, .widens_in_registers = true}},
      {__builtin_cpu_is("amd") != 0, {.widened_sums_use_fma = true}},
      // One core of a Skylake server writes 15 to 40% faster to lines that it has prefetched than past the cache.
      {__builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake"), {.streams_on_avx512 = false}},
  };
  for (const auto& row : table) {
    if (row.matches) return row.tuning;
  }
#endif
  return {};
}

}  // namespace

const Tuning& tuning() {
  static const Tuning chosen = look_up();
  return chosen;
}

}  // namespace onefold
