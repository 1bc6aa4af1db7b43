#include <immintrin.h>

#include "backends/cpu/sorting/kernel_loops.h"
#include "backends/cpu/x86/sorting.h"
#include "backends/cpu/x86/transpose.h"

namespace onefold::x86 {
namespace {

struct Lanes {
  static constexpr int bytes = 32;

  template <class Vector>
  static bool any(Vector x) {
    return _mm256_testz_si256(__m256i(x), __m256i(x)) == 0;
  }
};

}  // namespace

constinit const sorting::Kernels avx2_sorting = sorting::kernels_for<Lanes>(transpose_words);

}  // namespace onefold::x86
