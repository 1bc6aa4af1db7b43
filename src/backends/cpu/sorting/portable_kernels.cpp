#include "backends/cpu/sorting/kernel_loops.h"
#include "core/element.h"

namespace onefold::sorting {
namespace {

struct Lanes {
  static constexpr int bytes = 16;

  template <class Vector>
  static Vector in_register(Vector x) {
    return x;
  }

  template <class Vector>
  static bool any(Vector x) {
    std::uint64_t halves[2];
    std::memcpy(halves, &x, bytes);
    return (halves[0] | halves[1]) != 0;
  }

  template <class Vector>
  static std::int64_t first_byte(Vector x) {
    std::int64_t lane = 0;
    while (lane * sizeof(x[0]) < bytes && x[lane] == 0) ++lane;
    return lane * static_cast<std::int64_t>(sizeof(x[0]));
  }

  template <class Vector>
  static auto unordered(Vector a, Vector b) {
    return (a != a) | (b != b);  // NOLINT(misc-redundant-expression): true of NaN
  }
};

void transpose(const Transposition& block, int word_bytes) {
  for (std::int64_t line = 0; line < block.lines; ++line) {
    copy_elements(block.to + line * word_bytes, block.to_stride, block.from + line * block.from_stride, word_bytes,
                  block.length, word_bytes == 4 ? DType::int32 : DType::int64);
  }
}

}  // namespace

constinit const Kernels portable_kernels = kernels_for<Lanes>(transpose);

}  // namespace onefold::sorting
