#pragma once

#include "core/element.h"

namespace onefold {

#ifdef __x86_64__
template <TileFunction Loop>
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(void* out, const void* a, const void* b, const void* c,
                                                     std::int64_t count) {
  Loop(out, a, b, c, count);
}

template <TileFunction Loop>
[[gnu::target("avx512f,avx512vl,avx512dq,avx512bw"), gnu::flatten]] void with_avx512(void* out, const void* a,
                                                                                     const void* b, const void* c,
                                                                                     std::int64_t count) {
  Loop(out, a, b, c, count);
}

inline bool has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
}
#endif

/// `Loop`, compiled for wider vectors if this processor has them. Only loops over the usual element types get more
/// copies.
template <TileFunction Loop, class... Elements>
TileFunction widest() {
#ifdef __x86_64__
  if constexpr (((sizeof(Elements) >= 4 || std::is_class_v<Elements>)&&...)) {
    if (has_avx512()) return with_avx512<Loop>;
    if (__builtin_cpu_supports("avx2")) return with_avx2<Loop>;
  }
#endif
  return Loop;
}

}  // namespace onefold
