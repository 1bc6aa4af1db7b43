#include "backends/cpu/truth_search.h"

#include <atomic>
#include <cstring>

#include "compiler/schedule/scheduler.h"
#include "runtime/parallel.h"

namespace onefold {
namespace {

constexpr std::int64_t least_length = 256;
/// Threads share a row in pieces of this length, and hear of each other's finds between them.
constexpr std::int64_t piece_length = 64 << 10;

class TruthSearch final : public Executable {
 public:
  TruthSearch(Kernel kernel, std::string_view path)
      : kernel_(std::move(kernel)),
        path_(path),
        source_(kernel_.accesses[kernel_.code[0].slot]),
        result_(kernel_.accesses[kernel_.code[2].slot]),
        rows_(kernel_.extents.size() == 2 ? kernel_.extents[0] : 1),
        length_(kernel_.extents.back()),
        wanted_(kernel_.code[1].reduction == Reduction::max) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const auto search = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        const bool found = row_holds_wanted(buffers[source_.buffer] + source_.offset + i * source_.strides[0]);
        buffers[result_.buffer][result_.offset + i * result_.strides[0]] = static_cast<std::byte>(found == wanted_);
      }
    };
    parallel_for(rows_, length_ > 4 * piece_length ? 1 : threads_for(rows_ * length_ / 8), std::cref(search));
  }

  KernelReport report(const BufferNamer& name) const override {
    return {"search", std::string(path_), text("over ", kernel_.extents, ":\n", listing(kernel_, name))};
  }

 private:
  /// A borrowed bool may hold any byte. Bytes are all 0 if the first is, and each equals the next.
  bool holds_wanted(const std::byte* bytes, std::int64_t count) const {
    if (!wanted_) return std::memchr(bytes, 0, count) != nullptr;
    return *bytes != std::byte{0} || std::memcmp(bytes, bytes + 1, count - 1) != 0;
  }

  bool row_holds_wanted(const std::byte* row) const {
    if (length_ <= 4 * piece_length) return holds_wanted(row, length_);
    if (holds_wanted(row, piece_length)) return true;
    std::atomic<bool> found = false;
    const auto search = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t piece = begin + 1; piece <= end && !found.load(std::memory_order_relaxed); ++piece) {
        const std::int64_t first = piece * piece_length;
        if (holds_wanted(row + first, std::min(piece_length, length_ - first))) found = true;
      }
    };
    parallel_for((length_ - 1) / piece_length, threads_for(length_ / 8), std::cref(search));
    return found;
  }

  Kernel kernel_;
  std::string_view path_;
  Access source_, result_;
  std::int64_t rows_, length_;
  bool wanted_;
};

}  // namespace

std::unique_ptr<Executable> compile_truth_search(const Kernel& given, std::string_view path) {
  const auto& code = given.code;
  if (code.size() != 3 || code[0].opcode != Opcode::load || code[0].dtype != DType::bool_ ||
      code[1].opcode != Opcode::reduce || code[1].reduction < Reduction::max || code[2].opcode != Opcode::store ||
      code[2].operands[0] != 1) {
    return nullptr;
  }
  Kernel kernel = given;
  coalesce(kernel);
  const bool suits = (kernel.reduced == Dims{1} || kernel.reduced == Dims{0, 1}) &&
                     kernel.extents.back() >= least_length &&
                     kernel.accesses[kernel.code[0].slot].strides.back() == 1 &&
                     kernel.accesses[kernel.code[2].slot].strides.back() == 0;
  return suits ? std::make_unique<TruthSearch>(std::move(kernel), path) : nullptr;
}

}  // namespace onefold
