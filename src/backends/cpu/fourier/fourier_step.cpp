#include "backends/cpu/fourier/fourier_step.h"

#include <cmath>

#include "backends/cpu/fourier/block_transform.h"
#include "backends/cpu/fourier/transform.h"
#include "backends/cpu/x86/fourier.h"
#include "core/allocator.h"
#include "core/cache.h"
#include "core/per_thread.h"
#include "runtime/parallel.h"

namespace onefold::fourier {
namespace {

constexpr std::int64_t longest_in_lanes = 1 << 14;  // which bounds the tables
constexpr std::int64_t longest_in_idle_lanes = 256;
constexpr std::int64_t shortest_to_split = 64;
constexpr std::int64_t least_busy_lanes = 4;
constexpr std::int64_t lines_to_copy = 16;
constexpr std::size_t most_transforms = 128;

const KernelSet& kernels_of([[maybe_unused]] std::string_view path) {
#ifdef ONEFOLD_HAS_JIT
  if (path == "avx512") return x86::avx512_fourier;
  if (path == "avx2") return x86::avx2_fourier;
#endif
  return portable_kernels;
}

/// Plans are far more than would fit if each kept its tables.
struct RecentTransforms : BoundedCache<std::shared_ptr<const Transform>> {
  RecentTransforms() : BoundedCache(most_transforms) {}
};

bool suits_lanes(const FourierProblem& problem, std::int64_t lines) {
  return complex_length(problem) <= (lines >= least_busy_lanes ? longest_in_lanes : longest_in_idle_lanes);
}

/// The numbers of rows that `in_four_steps` could take.
std::vector<std::int64_t> splits_of(const FourierProblem& problem) {
  const std::int64_t length = complex_length(problem);
  std::vector<std::int64_t> splits;
  if (length < shortest_to_split || (problem.kind != FourierKind::complex && !pairs_up(problem))) return splits;
  const std::int64_t longest = is_smooth(length, largest_radix) ? length : longest_in_lanes;
  for (std::int64_t rows = least_busy_lanes; rows * rows <= length; ++rows) {
    if (length % rows == 0 && length / rows <= longest) splits.insert(splits.end(), {rows, length / rows});
  }
  return splits;
}

class FourierStep final : public Executable {
 public:
  FourierStep(const Call& call, std::string_view path)
      : call_(call),
        path_(path),
        kernels_(call.inputs[0].dtype == DType::float32 ? kernels_of(path).float32 : kernels_of(path).float64),
        problem_(FourierProblem::of(call.attributes)) {
    find_axes();
    arrange();
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const std::shared_ptr<const Transform> transform = find_transform();
    const auto run_groups = [&](std::int64_t begin, std::int64_t end, int threads) {
      const Allocation scratch(transform->scratch_bytes());
      for (Dims position = unravel(begin, groups_); begin < end; ++begin, advance(position, groups_)) {
        const std::int64_t count = std::min(group_, lines_.back() - position.back() * group_);
        const auto part = [&](const Array& x) {
          if (x.buffer == Access::no_buffer) return Part{};
          const std::int64_t next_line = x.strides.back(), skipped = position.back() * (group_ - 1) * next_line;
          return Part{buffers[x.buffer] + x.offset + dot(position, x.strides) + skipped, next_line, x.stride};
        };
        transform->run({part(arrays_[0]), part(arrays_[1]), count, problem_.input_terms()},
                       {part(arrays_[2]), part(arrays_[3]), count, problem_.result_terms()}, problem_.scale,
                       scratch.data(), threads);
      }
    };
    const int threads = threads_for(additions_);
    // Lines that would leave threads idle are each shared among all.
    const std::int64_t groups = groups_.product(), shared = rows_ != 0 && groups < 4 * threads ? groups % threads : 0;
    const auto run_range = [&](std::int64_t begin, std::int64_t end) { run_groups(begin, end, 1); };
    if (shared < groups) parallel_for(groups - shared, threads, std::cref(run_range));
    if (shared > 0) run_groups(groups - shared, groups, threads_for(additions_ / lines_.product()));
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(call_, path_, name); }

 private:
  /// One part of the input or of the result. All is in bytes.
  struct Array {
    int buffer = Access::no_buffer;
    std::int64_t offset = 0;
    std::int64_t stride = 0;  ///< Along a line.
    Dims strides;             ///< For the axes of `lines_`.
  };

  /// Lists the lines by as few axes as their strides allow.
  void find_axes() {
    const Dims& shape = call_.inputs[0].layout.shape;
    const int along = shape.size() - 2;
    const std::int64_t size = kernels_.real_bytes;
    const Argument* const result = call_.outputs.data();
    const std::array sources{std::as_const(call_).inputs.data(), &std::as_const(call_).inputs.back(), result, result};
    for (int i = 0; i < 4; ++i) {
      const Layout& layout = sources[i]->layout;
      arrays_[i] = {sources[i]->buffer, layout.offset * size, layout.strides[along] * size};
    }
    arrays_[3].offset += size;
    if (call_.inputs.size() == 1) arrays_[1].buffer = Access::no_buffer;
    if (problem_.kind == FourierKind::to_real) arrays_[3].buffer = Access::no_buffer;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (axis == along || (shape[axis] == 1 && (axis < along || !lines_.empty()))) continue;
      bool merges = !lines_.empty();
      for (int i = 0; i < 4 && merges; ++i)
        merges = arrays_[i].strides.back() == shape[axis] * sources[i]->layout.strides[axis] * size;
      if (!merges) lines_.push_back(1);
      lines_.back() *= shape[axis];
      for (int i = 0; i < 4; ++i) {
        if (!merges) arrays_[i].strides.push_back(0);
        arrays_[i].strides.back() = sources[i]->layout.strides[axis] * size;
      }
    }
  }

  /// Of the input, for 0, or of the result, for 2.
  std::int64_t dense_stride(int first_array) const {
    const Array& real = arrays_[first_array];
    const Array& imag = arrays_[first_array + 1];
    const bool has_pairs = imag.buffer == real.buffer && imag.offset == real.offset + kernels_.real_bytes;
    return kernels_.real_bytes * (has_pairs ? 2 : 1);
  }

  /// Of loading or storing a term of a block, in cycles.
  double cost_of_moving(int first_array, std::int64_t line_stride, std::int64_t stride) const {
    const std::int64_t dense = dense_stride(first_array);
    if (line_stride == dense || stride == dense) return line_stride == dense ? 3 : 6;
    // One by one, and with the rest of each cache line wasted.
    const std::int64_t gap = std::min({std::abs(line_stride), std::abs(stride), std::int64_t{64}});
    return kernels_.lanes * (2 + static_cast<double>(gap) / 16);
  }

  /// Of a term, into a dense copy and out of one, where the lines of `axis` go together.
  double cost_of_copying(int axis) const {
    const std::int64_t together = std::min(lines_[axis], lines_to_copy);
    double cost = 0;
    for (const Array& x : {arrays_[0], arrays_[2]}) {
      const std::int64_t fetched = std::min(std::abs(x.stride), std::int64_t{64});
      const bool shares = std::abs(x.strides[axis]) < fetched;
      cost += 1 + static_cast<double>(fetched) / 16 / static_cast<double>(shares ? together : 1);
    }
    return cost;
  }

  /// Of `lines` side by side.
  double cost_of_blocks(std::int64_t lines, std::int64_t length, double for_each_term) const {
    constexpr double for_each_block = 100;
    return static_cast<double>(ceil_div(lines, kernels_.lanes)) *
           (BlockTransform::cost(kernels_, length) + static_cast<double>(length) * for_each_term + for_each_block);
  }

  /// The cost of one line in four steps, with these strides, and the best number of rows.
  std::pair<double, std::int64_t> best_split(std::int64_t from, std::int64_t to) const {
    constexpr double twiddling = 7;
    const std::int64_t length = complex_length(problem_);
    const double first = cost_of_moving(0, from, length * from) + twiddling + cost_of_moving(2, length * to, to);
    const double second = 2 * cost_of_moving(2, to, length * to);
    std::pair<double, std::int64_t> best{HUGE_VAL, 0};
    for (const std::int64_t rows : splits_of(problem_)) {
      const std::int64_t columns = length / rows;
      best = std::min(best, {cost_of_blocks(columns, rows, first) + cost_of_blocks(rows, columns, second), rows});
    }
    return best;
  }

  /// Chooses the method, and the axis that goes across the lanes, by the cost of a line.
  void arrange() {
    const std::int64_t length = complex_length(problem_), lines = lines_.product();
    const Array& from = arrays_[0];
    const Array& to = arrays_[2];
    const auto [on_copy, rows_on_copy] = best_split(dense_stride(0), dense_stride(2));
    double least = 0;
    std::tie(least, rows_) = best_split(from.stride, to.stride);
    int across = lines_.size() - 1;
    for (int axis = 0; axis < lines_.size(); ++axis) {
      const auto count = static_cast<double>(lines_[axis]);
      const double moves =
          cost_of_moving(0, from.strides[axis], from.stride) + cost_of_moving(2, to.strides[axis], to.stride);
      const double in_lanes =
          suits_lanes(problem_, lines) ? cost_of_blocks(lines_[axis], length, moves) / count : HUGE_VAL;
      const double copying = static_cast<double>(length) * cost_of_copying(axis);
      if (std::min(in_lanes, on_copy + copying) >= least) continue;
      least = std::min(in_lanes, on_copy + copying);
      rows_ = least == in_lanes ? 0 : rows_on_copy;
      group_ = least == in_lanes ? kernels_.lanes : lines_to_copy;
      across = axis;
    }
    std::swap(lines_[across], lines_.back());
    for (Array& x : arrays_) std::swap(x.strides[across], x.strides.back());
    groups_ = lines_;
    groups_.back() = ceil_div(lines_.back(), group_);
    constexpr double additions_in_a_cycle = 4;
    additions_ = static_cast<std::int64_t>(std::min(least * static_cast<double>(lines) * additions_in_a_cycle, 0x1p60));
  }

  std::shared_ptr<const Transform> find_transform() const {
    auto& recent = per_thread<RecentTransforms>();
    const Key key{reinterpret_cast<std::intptr_t>(&kernels_),
                  static_cast<std::int64_t>(problem_.kind),
                  problem_.length,
                  problem_.sign,
                  rows_,
                  group_};
    if (const auto* known = recent.find(key)) return *known;
    if (rows_ == 0) return recent.insert(key, side_by_side(kernels_, problem_));
    std::unique_ptr<Transform> of_line = in_four_steps(kernels_, problem_, rows_);
    return recent.insert(key, group_ == 1 ? std::move(of_line) : on_dense_copies(kernels_, std::move(of_line)));
  }

  Call call_;
  std::string_view path_;
  const Kernels& kernels_;
  FourierProblem problem_;
  std::array<Array, 4> arrays_;  ///< The real and imaginary parts of the input, and then of the result.
  Dims lines_;
  std::int64_t rows_ = 0;   ///< For four steps, or 0 if lines go side by side.
  std::int64_t group_ = 1;  ///< How many lines of the last axis go at once.
  Dims groups_;
  std::int64_t additions_ = 0;
};

}  // namespace

bool suits(const Call& call) {
  const FourierProblem problem = FourierProblem::of(call.attributes);
  const Dims& shape = call.inputs[0].layout.shape;
  return shape == call.inputs.back().layout.shape &&
         (suits_lanes(problem, shape.product() / problem.input_terms()) || !splits_of(problem).empty());
}

std::unique_ptr<Executable> compile(const Call& call, std::string_view path) {
  return std::make_unique<FourierStep>(call, path);
}

}  // namespace onefold::fourier
