#include "backends/cpu/fourier/transform.h"
#include "core/allocator.h"
#include "core/layout.h"

namespace onefold::fourier {
namespace {

class DenseCopies final : public Transform {
 public:
  DenseCopies(const Kernels& kernels, std::unique_ptr<Transform> of_line)
      : kernels_(kernels), of_line_(std::move(of_line)) {}

  std::int64_t scratch_bytes() const override {
    return std::max(of_line_->scratch_bytes(), chunk_terms * kernels_.term_bytes());
  }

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
    copy(from, dense(from, 1, from.count), scratch);
    for (std::int64_t i = 0; i < from.count; ++i)
      of_line_->run(dense(from, i + 1, 1), dense(to, i, 1), scale, scratch, threads);
    copy(dense(to, 0, to.count), to, scratch);
  }

 private:
  void copy(const Lines& from, const Lines& to, std::byte* block) const {
    for (std::int64_t first = 0; first < from.length; first += chunk_terms) {
      const auto chunk = [&](Lines x) {
        for (Part* part : {&x.real, &x.imag}) part->data += part->data != nullptr ? first * part->stride : 0;
        x.length = std::min(chunk_terms, x.length - first);
        return x;
      };
      kernels_.load(chunk(from), block, chunk_slots.data());
      kernels_.store(block, 1, chunk(to));
    }
  }

  const Kernels& kernels_;
  std::unique_ptr<Transform> of_line_;
};

}  // namespace

std::unique_ptr<Transform> on_dense_copies(const Kernels& kernels, std::unique_ptr<Transform> of_line) {
  return std::make_unique<DenseCopies>(kernels, std::move(of_line));
}

}  // namespace onefold::fourier
