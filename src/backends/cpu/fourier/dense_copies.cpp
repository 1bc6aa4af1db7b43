#include <cstring>

#include "backends/cpu/fourier/transform.h"
#include "core/allocator.h"
#include "core/layout.h"

namespace onefold::fourier {
namespace {

/// In chunks, so that the cache lines that the lines share are fetched once.
template <std::size_t Bytes>
void copy_words(const Part from, const Part to, std::int64_t count, std::int64_t length) {
  constexpr std::int64_t words_in_chunk = 1024;
  const std::int64_t chunk = words_in_chunk / count;
  for (std::int64_t first = 0; first < length; first += chunk) {
    const std::int64_t last = std::min(first + chunk, length);
    for (std::int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
      for (std::int64_t j = first; j < last; ++j)
        std::memcpy(to.data + i * to.line_stride + j * to.stride, from.data + i * from.line_stride + j * from.stride,
                    Bytes);
    }
  }
}

class DenseCopies final : public Transform {
 public:
  DenseCopies(const Kernels& kernels, std::unique_ptr<Transform> of_line)
      : kernels_(kernels), of_line_(std::move(of_line)) {}

  std::int64_t scratch_bytes() const override { return of_line_->scratch_bytes(); }

  /// Each line's result takes the place of the line before it.
  void run(const Lines& from, const Lines& to, double scale, std::byte* scratch, int threads) const override {
    const std::int64_t size = kernels_.real_bytes;
    const auto stride_of = [&](const Lines& x) { return x.imag.data != nullptr ? 2 * size : size; };
    // An odd number of cache lines keeps the copies in different sets of the cache.
    const std::int64_t longer = std::max(from.length * stride_of(from), to.length * stride_of(to));
    const std::int64_t pitch = round_up(longer, 2 * Allocation::alignment) + Allocation::alignment;
    const Allocation memory((from.count + 1) * pitch);
    const auto dense = [&](const Lines& like, std::int64_t first, std::int64_t count) {
      const Part real{memory.data() + first * pitch, pitch, stride_of(like)};
      const Part imag = like.imag.data != nullptr ? Part{real.data + size, pitch, real.stride} : Part{};
      return Lines{real, imag, count, like.length};
    };
    copy(from, dense(from, 1, from.count));
    for (std::int64_t i = 0; i < from.count; ++i)
      of_line_->run(dense(from, i + 1, 1), dense(to, i, 1), scale, scratch, threads);
    copy(dense(to, 0, to.count), to);
  }

 private:
  void copy(const Lines& from, const Lines& to) const {
    const std::int64_t size = kernels_.real_bytes;
    const bool in_pairs = is_interleaved(from, size) && is_interleaved(to, size);
    const std::int64_t bytes = in_pairs ? 2 * size : size;
    const auto copy_part = bytes == 4 ? copy_words<4> : bytes == 8 ? copy_words<8> : copy_words<16>;
    copy_part(from.real, to.real, from.count, from.length);
    if (from.imag.data != nullptr && !in_pairs) copy_part(from.imag, to.imag, from.count, from.length);
  }

  const Kernels& kernels_;
  std::unique_ptr<Transform> of_line_;
};

}  // namespace

std::unique_ptr<Transform> on_dense_copies(const Kernels& kernels, std::unique_ptr<Transform> of_line) {
  return std::make_unique<DenseCopies>(kernels, std::move(of_line));
}

}  // namespace onefold::fourier
