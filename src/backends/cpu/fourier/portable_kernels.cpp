#include "backends/cpu/fourier/kernel_loops.h"

namespace onefold::fourier {
namespace {

struct Lanes {
  static constexpr int bytes = 16;

  template <class Vector>
  static Vector fma(Vector a, Vector b, Vector c) {
    return a * b + c;
  }

  template <class T>
  static auto load(const T* from, std::int64_t count) {
    typename Term<T, Lanes>::Vector x{};
    repeat<bytes / sizeof(T) - 1>([&](int i) { x[i] = i < count ? from[i] : 0; });
    return x;
  }

  template <class T, class Vector>
  static void store(T* to, Vector x, std::int64_t count) {
    repeat<bytes / sizeof(T) - 1>([&](int i) {
      if (i < count) to[i] = x[i];
    });
  }
};

}  // namespace

constinit const KernelSet portable_kernels = kernels_for<Lanes>();

}  // namespace onefold::fourier
