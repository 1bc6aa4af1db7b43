#include "onefold/libraries.h"

namespace onefold {

std::vector<std::string> libraries() {
  return {
#ifdef ONEFOLD_HAS_JIT
      "Xbyak",
#endif
#ifdef ONEFOLD_HAS_SLEEF
      "SLEEF",
#endif
#ifdef ONEFOLD_HAS_DNNL
      "oneDNN",
#endif
#ifdef ONEFOLD_HAS_BLAS
      "OpenBLAS",
#endif
#ifdef _OPENMP
      "OpenMP",
#endif
  };
}

}  // namespace onefold
