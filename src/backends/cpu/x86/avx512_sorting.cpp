#include <immintrin.h>

#include "backends/cpu/sorting/kernel_loops.h"
#include "backends/cpu/x86/sorting.h"
#include "backends/cpu/x86/transpose.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  static constexpr int bytes = 64;

  template <class Vector>
  static bool any(Vector x) {
    return _mm512_test_epi32_mask(__m512i(x), __m512i(x)) != 0;
  }
};

}  // namespace

constinit const sorting::Kernels avx512_sorting = sorting::kernels_for<Lanes>(transpose_words);

}  // namespace onefold::x86
