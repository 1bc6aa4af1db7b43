#include "onefold/libraries.h"

#include "onefold/settings.h"

namespace onefold {

std::string_view version() { return ONEFOLD_VERSION; }

std::vector<std::string> libraries() {
  return {
#ifdef ONEFOLD_HAS_JIT
      "Xbyak",
#endif
#ifdef ONEFOLD_HAS_SLEEF
      "SLEEF",
#endif
#ifdef ONEFOLD_HAS_HIGHWAY
      "Highway",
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
