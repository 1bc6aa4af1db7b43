#include <immintrin.h>

#include "backends/cpu/sorting/kernel_loops.h"
#include "backends/cpu/x86/sorting.h"
#include "backends/cpu/x86/transpose.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  static constexpr int bytes = 32;

  template <class Vector>
  static Vector in_register(Vector x) {
    asm("" : "+x"(x));
    return x;
  }

  template <class Vector>
  static bool any(Vector x) {
    return _mm256_testz_si256(__m256i(x), __m256i(x)) == 0;
  }

  template <class Vector>
  static std::int64_t first_byte(Vector x) {
    return __builtin_ctzll(std::uint64_t{1} << bytes | static_cast<std::uint32_t>(_mm256_movemask_epi8(__m256i(x))));
  }

  static auto unordered(__m256 a, __m256 b) { return _mm256_cmp_ps(a, b, _CMP_UNORD_Q); }
  static auto unordered(__m256d a, __m256d b) { return _mm256_cmp_pd(a, b, _CMP_UNORD_Q); }
};

}  // namespace

constinit const sorting::Kernels avx2_sorting = sorting::kernels_for<Lanes>(transpose_words);

}  // namespace onefold::x86
