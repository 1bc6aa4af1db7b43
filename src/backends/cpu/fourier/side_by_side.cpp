#include <cstring>

#include "backends/cpu/fourier/block_transform.h"
#include "backends/cpu/fourier/transform.h"

namespace onefold::fourier {
namespace {

class SideBySide final : public Transform {
 public:
  SideBySide(const Kernels& kernels, const FourierProblem& problem)
      : kernels_(kernels), problem_(problem), transform_(kernels, complex_length(problem), problem.sign) {
    const auto factor = [&](std::int64_t k) {
      return pairs_up(problem) ? root_of_unity(untangling_turns(problem, k), 4 * problem.length) : 0.5;
    };
    factors_ = Factors(kernels, pairs_up(problem) ? problem.length / 4 + 1 : 1, factor);
  }

  std::int64_t scratch_bytes() const override { return transform_.bytes(); }

  void run(const Lines& from, const Lines& to, double scale, std::byte* block, int /*threads*/) const override {
    if (problem_.kind == FourierKind::from_real) return from_real(from, to, scale, block);
    if (problem_.kind == FourierKind::to_real) return to_real(from, to, scale, block);
    kernels_.load(from, block, transform_.slots());
    transform_.run(block);
    kernels_.store(block, scale, to);
  }

 private:
  /// Terms 0 and `complex_length` have the same places in both orders.
  void make_ends_real(std::byte* block) const {
    const std::int64_t vector = kernels_.term_bytes() / 2;
    std::memset(block + vector, 0, vector);
    if (pairs_up(problem_)) std::memset(block + (problem_.length + 1) * vector, 0, vector);
  }

  void from_real(const Lines& from, const Lines& to, double scale, std::byte* block) const {
    kernels_.load(pairs_up(problem_) ? paired(from) : from, block, transform_.slots());
    transform_.run(block);
    if (pairs_up(problem_)) {
      std::memcpy(block + problem_.length / 2 * kernels_.term_bytes(), block, kernels_.term_bytes());
      kernels_.untangle(block, transform_.in_order(), factors_.data(), problem_.length / 2);
      scale /= 2;
    }
    make_ends_real(block);
    kernels_.store(block, scale, to);
  }

  void to_real(const Lines& from, const Lines& to, double scale, std::byte* block) const {
    if (!pairs_up(problem_)) std::memset(block, 0, problem_.length * kernels_.term_bytes());
    kernels_.load(from, block, transform_.slots());
    make_ends_real(block);
    if (pairs_up(problem_)) {
      kernels_.untangle(block, transform_.slots(), factors_.data(), problem_.length / 2);
    } else {
      // The missing terms would double the real part that each but the first gives.
      kernels_.multiply(block, factors_.data(), nullptr, 1, block, transform_.in_order());
      scale *= 2;
    }
    transform_.run(block);
    kernels_.store(block, scale, pairs_up(problem_) ? paired(to) : to);
  }

  const Kernels& kernels_;
  FourierProblem problem_;
  BlockTransform transform_;
  Factors factors_;
};

}  // namespace

std::unique_ptr<Transform> side_by_side(const Kernels& kernels, const FourierProblem& problem) {
  return std::make_unique<SideBySide>(kernels, problem);
}

}  // namespace onefold::fourier
