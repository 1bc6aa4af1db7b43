#include "backends/cpu/sorting/extreme_step.h"

#include <cstring>

#include "backends/cpu/sorting/rows.h"
#include "runtime/parallel.h"

namespace onefold::sorting {
namespace {

constexpr std::int64_t least_row_bytes = 128;

/// Recognises `store(min(select(x == extreme(x) | isnan(x), position, length)))`.
class Matcher {
 public:
  explicit Matcher(const Kernel& kernel) : kernel_(kernel) {}

  /// The reduction that finds the extreme, or null.
  const Instruction* extreme() const {
    const Instruction& store = kernel_.code.back();
    const auto is_other_effect = [&](const Instruction& x) { return &x != &store && x.writes(); };
    if (store.opcode != Opcode::store || store.dtype != DType::int64 || !kernel_.checks.empty() ||
        std::ranges::any_of(kernel_.code, is_other_effect)) {
      return nullptr;
    }
    const Instruction& first = widened(store, 0);
    if (first.opcode != Opcode::reduce || first.reduction != Reduction::min) return nullptr;
    const Instruction& choice = operand(first, 0);
    if (!choice.is(Primitive::select) || !counts_columns(operand(choice, 1)) || !is_length(operand(choice, 2)))
      return nullptr;
    const Instruction& test = operand(choice, 0);
    const bool has_nan = test.is(Primitive::bit_or);
    const Instruction& equal = has_nan ? operand(test, 0) : test;
    if (!equal.is(Primitive::eq)) return nullptr;
    const Instruction &x = widened(equal, 0), &extreme = widened(equal, 1);
    const bool fits = x.opcode == Opcode::load && extreme.opcode == Opcode::reduce &&
                      extreme.reduction >= Reduction::max && &operand(extreme, 0) == &x &&
                      has_nan == is_floating(x.dtype) && (!has_nan || is_nan_test(operand(test, 1), x));
    return fits ? &extreme : nullptr;
  }

 private:
  const Instruction& operand(const Instruction& x, int index) const { return kernel_.code[x.operands[index]]; }

  /// The operand, before a cast that changes no value.
  const Instruction& widened(const Instruction& user, int index) const {
    const Instruction& x = operand(user, index);
    if (!x.is(Primitive::cast)) return x;
    const DType from = operand(x, 0).dtype;
    return from == DType::bool_ || (from == DType::int32 && x.dtype == DType::int64) ? operand(x, 0) : x;
  }

  bool counts_columns(const Instruction& x) const {
    return x.opcode == Opcode::iota && kernel_.accesses[x.slot].offset == 0 &&
           kernel_.accesses[x.slot].strides == kernel_.reduced;
  }

  bool is_length(const Instruction& x) const {
    return x.opcode == Opcode::constant && x.bits == static_cast<Bits>(kernel_.extents.back());
  }

  bool is_nan_test(const Instruction& test, const Instruction& x) const {
    if (!test.is(Primitive::bit_xor)) return false;
    const Instruction &equal = operand(test, 0), &truth = operand(test, 1);
    return equal.is(Primitive::eq) && &operand(equal, 0) == &x && &operand(equal, 1) == &x &&
           truth.opcode == Opcode::constant && truth.bits == 1;
  }

  const Kernel& kernel_;
};

class ExtremeStep final : public Executable {
 public:
  ExtremeStep(const Kernel& kernel, const Instruction& extreme, const Kernels& kernels, std::string_view path)
      : kernel_(kernel),
        path_(path),
        dtype_(extreme.dtype),
        size_(size_of(dtype_)),
        find_(kernels.extreme_finder(size_, kind_of(dtype_))),
        source_(operand_of(kernel.code[extreme.operands[0]])),
        result_(operand_of(kernel.code.back())),
        rows_(kernel.extents),
        length_(std::exchange(rows_.back(), 1)) {
    const bool descends = extreme.reduction == Reduction::min;
    const int spare = 64 - 8 * size_;
    if (!is_integer(dtype_)) {
      flip_ = descends ? std::uint64_t{1} << 63 >> spare : 0;
    } else {
      flip_ = Order(kernels, dtype_, descends, true).format().flip >> spare;
    }
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const std::int64_t rows = rows_.product();
    const int threads = threads_for(rows * length_ * size_ / 4);
    const std::int64_t shared = length_ < 65536 ? rows : rows / threads * threads;
    parallel_for(shared, threads, [&](std::int64_t begin, std::int64_t end) { run_rows(buffers, begin, end, 1); });
    run_rows(buffers, shared, rows, threads);
  }

  KernelReport report(const BufferNamer& name) const override {
    return {"extreme", std::string(path_), listing(kernel_, name)};
  }

 private:
  Operand operand_of(const Instruction& x) const {
    const Access& access = kernel_.accesses[x.slot];
    return {access.buffer, {kernel_.extents, access.strides, access.offset}};
  }

  void run_rows(std::byte* const* buffers, std::int64_t begin, std::int64_t end, int threads) const {
    const int axis = std::max(rows_.size() - 2, 0);
    const std::int64_t spacing = source_.layout.strides[axis] * size_,
                       result_spacing = result_.layout.strides[axis] * 8;
    while (begin < end) {
      const Dims position = unravel(begin, rows_);
      std::byte* const first = source_.address(buffers, position, size_);
      std::byte* const result = result_.address(buffers, position, 8);
      const std::int64_t count = std::min(end - begin, rows_[axis] - position[axis]);
      for (std::int64_t i = 0; i < count; ++i) {
        std::byte* const row = first + i * spacing;
        const std::int64_t found = threads == 1 ? find_(row, length_, flip_) : find_in_parts(row, threads);
        std::memcpy(result + i * result_spacing, &found, 8);
      }
      begin += count;
    }
  }

  /// The winners of the parts make a row of their own, which repeats the first to fill its vectors.
  std::int64_t find_in_parts(std::byte* row, int threads) const {
    constexpr int most_parts = least_row_bytes;
    const int parts = std::min(threads, most_parts);
    std::array<std::int64_t, most_parts> winners, elements;
    parallel_for(parts, parts, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t part = begin; part < end; ++part) {
        const std::int64_t first = length_ * part / parts;
        winners[part] = first + find_(row + first * size_, length_ * (part + 1) / parts - first, flip_);
      }
    });
    std::fill(winners.begin() + parts, winners.end(), winners[0]);
    gather({row, size_, length_}, dtype_, winners.data(), -1, most_parts, bytes_of(elements.data()));
    return winners[find_(bytes_of(elements.data()), most_parts, flip_)];
  }

  Kernel kernel_;
  std::string_view path_;
  DType dtype_;
  int size_;
  ExtremeFinder find_;
  Operand source_, result_;
  Dims rows_;
  std::int64_t length_;
  std::uint64_t flip_ = 0;
};

}  // namespace

std::unique_ptr<Executable> compile_extreme_position(const Kernel& kernel, const Kernels& kernels,
                                                     std::string_view path) {
  if (std::ranges::count(kernel.reduced, 1) != 1 || kernel.reduced.back() != 1) return nullptr;
  const Instruction* extreme = Matcher(kernel).extreme();
  if (extreme == nullptr) return nullptr;
  const Access &source = kernel.accesses[kernel.code[extreme->operands[0]].slot],
               &result = kernel.accesses[kernel.code.back().slot];
  const bool suits = source.strides.back() == 1 && result.strides.back() == 0 &&
                     kernel.extents.back() * size_of(extreme->dtype) >= least_row_bytes;
  return suits ? std::make_unique<ExtremeStep>(kernel, *extreme, kernels, path) : nullptr;
}

}  // namespace onefold::sorting
