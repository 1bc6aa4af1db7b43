#include <cstring>
#include <numeric>

#include "backends/cpu/fourier/block_transform.h"
#include "backends/cpu/fourier/transform.h"
#include "core/allocator.h"
#include "core/layout.h"
#include "runtime/parallel.h"

namespace onefold::fourier {
namespace {

constexpr std::int64_t vectors_to_untangle = 16;               // at a time
constexpr std::int64_t chunk_terms = 2 * vectors_to_untangle;  // since the last chunk also takes what is left
constexpr auto chunk_slots = [] {
  std::array<std::int32_t, 2 * chunk_terms> slots{};
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}();

/// `count` lines of `length` terms within one `line`, from term `first` on. The steps count its terms too.
Lines within(Lines line, std::int64_t first, std::int64_t count, std::int64_t line_step, std::int64_t length,
             std::int64_t step) {
  for (Part* part : {&line.real, &line.imag}) {
    if (part->data != nullptr)
      *part = {part->data + first * part->stride, line_step * part->stride, step * part->stride};
  }
  return {line.real, line.imag, count, length};
}

/// Transforms the columns of the matrix, multiplies by twiddles, transposes, and transforms the columns again. So the
/// lanes always hold neighbours, and a long line passes through memory only twice.
class FourSteps final : public Transform {
 public:
  FourSteps(const Kernels& kernels, const FourierProblem& problem, std::int64_t rows)
      : kernels_(kernels),
        kind_(problem.kind),
        length_(complex_length(problem)),
        rows_(rows),
        columns_(length_ / rows),
        first_(kernels, rows_, problem.sign),
        second_(kernels, columns_, problem.sign),
        roots_(problem.length, problem.sign) {
    const int lanes = kernels.lanes;
    const auto twiddle = [&](std::int64_t j) {
      return root_of_unity(problem.sign * (j / lanes) * (j % lanes), length_);
    };
    const auto untangler = [&](std::int64_t k) {
      return root_of_unity(untangling_turns(problem, k), 4 * problem.length);
    };
    lane_twiddles_ = Factors(kernels, rows * lanes, twiddle, lanes);
    lane_untanglers_ = Factors(kernels, lanes, untangler, lanes);
  }

  std::int64_t scratch_bytes() const override {
    const std::int64_t factors = rows_ * 2 * kernels_.real_bytes;
    return std::max({first_.bytes() + factors, second_.bytes(), 3 * chunk_terms * kernels_.term_bytes()});
  }

  void run(const Lines& from, const Lines& to, double scale, std::byte* scratch, int threads) const override {
    const Team team{threads, scratch};
    const std::int64_t size = kernels_.real_bytes;
    if (kind_ == FourierKind::complex) return transform(from, to, scale, team);
    if (kind_ == FourierKind::to_real) {
      const Allocation memory((length_ + 1) * 2 * size);
      const Lines pairs{{memory.data(), 0, 2 * size}, {memory.data() + size, 0, 2 * size}};
      untangle(from, pairs, team);
      return transform(pairs, paired(to), scale, team);
    }
    transform(paired(from), to, scale / 2, team);
    for (const Part& part : {to.real, to.imag}) std::memcpy(part.data + length_ * part.stride, part.data, size);
    untangle(to, to, team);
    for (const std::int64_t k : {std::int64_t{0}, length_}) std::memset(to.imag.data + k * to.imag.stride, 0, size);
  }

 private:
  struct Team {
    int threads;
    std::byte* scratch;  ///< For one thread.
  };

  /// Calls `work(i, scratch)` for each i below `count`.
  template <class Work>
  void share(std::int64_t count, const Team& team, const Work& work) const {
    const auto run_range = [&](std::int64_t begin, std::int64_t end) {
      const Allocation own = begin > 0 ? Allocation(scratch_bytes()) : Allocation();
      for (std::int64_t i = begin; i < end; ++i) work(i, begin > 0 ? own.data() : team.scratch);
    };
    parallel_for(count, team.threads, std::cref(run_range));
  }

  void transform(const Lines& from, const Lines& to, double scale, const Team& team) const {
    const std::int64_t lanes = kernels_.lanes, step = kind_ == FourierKind::complex ? 1 : 2;
    share(ceil_div(columns_, lanes), team, [&](std::int64_t i, std::byte* block) {
      const std::int64_t column = i * lanes, count = std::min(lanes, columns_ - column);
      std::byte* const twiddles = block + first_.bytes();
      kernels_.load(within(from, column, count, 1, rows_, columns_), block, first_.slots());
      first_.run(block);
      roots_.write(kernels_, 0, step * column, rows_, twiddles);
      kernels_.multiply(block, twiddles, lane_twiddles_.data(), rows_, block, first_.in_order());
      kernels_.store(block, 1, within(to, column * rows_, count, rows_, rows_, 1));
    });
    share(ceil_div(rows_, lanes), team, [&](std::int64_t i, std::byte* block) {
      const Lines lines = within(to, i * lanes, std::min(lanes, rows_ - i * lanes), 1, columns_, rows_);
      kernels_.load(lines, block, second_.slots());
      second_.run(block);
      kernels_.store(block, scale, lines);
    });
  }

  /// From both ends inward. The last chunks overlap in the middle. They are long enough to reach no other chunk.
  void untangle(const Lines& from, const Lines& to, const Team& team) const {
    const std::int64_t lanes = kernels_.lanes, term = kernels_.term_bytes(), size = kernels_.real_bytes;
    const std::int64_t vectors = ceil_div(length_ / 2 + 1, lanes);
    const std::int64_t chunks = std::max<std::int64_t>(vectors / vectors_to_untangle, 1);
    share(chunks, team, [&](std::int64_t i, std::byte* low) {
      const std::int64_t begin = i * vectors_to_untangle;
      const std::int64_t count = i + 1 < chunks ? vectors_to_untangle : vectors - begin;
      const auto chunk = [&](const Lines& line, bool is_high) {
        return within(line, is_high ? length_ + 1 - (begin + count) * lanes : begin * lanes, lanes, 1, count, lanes);
      };
      std::byte* const high = low + count * term;
      std::byte* const factors = high + count * term;
      kernels_.load(chunk(from, false), low, chunk_slots.data());
      kernels_.load(chunk(from, true), high, chunk_slots.data());
      if (kind_ == FourierKind::to_real && i == 0) {
        for (std::byte* unpaired : {low + term / 2, factors - size}) std::memset(unpaired, 0, size);
      }
      roots_.write(kernels_, begin * lanes, lanes, count, factors);
      kernels_.untangle_across(low, high, factors, lane_untanglers_.data(), count);
      kernels_.store(high, 1, chunk(to, true));
      kernels_.store(low, 1, chunk(to, false));
    });
  }

  const Kernels& kernels_;
  FourierKind kind_;
  std::int64_t length_, rows_, columns_;
  BlockTransform first_, second_;
  // Each twiddle is the product of that of the first lane, from `roots_`, and one that depends on the lane.
  Roots roots_;
  Factors lane_twiddles_, lane_untanglers_;
};

}  // namespace

std::unique_ptr<Transform> in_four_steps(const Kernels& kernels, const FourierProblem& problem, std::int64_t rows) {
  return std::make_unique<FourSteps>(kernels, problem, rows);
}

}  // namespace onefold::fourier
