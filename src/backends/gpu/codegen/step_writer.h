#pragma once

#include <bit>
#include <functional>

#include "backends/gpu/codegen/expressions.h"
#include "backends/gpu/codegen/unfused.h"

namespace onefold::gpu {

/// An expression for each axis.
using Position = std::vector<std::string>;

inline Position with(Position position, std::initializer_list<std::string> more) {
  position.insert(position.end(), more);
  return position;
}

inline std::string sum_of(DType dtype, const std::string& a, const std::string& b) {
  return expression(Primitive::add, dtype, dtype, std::array{a, b});
}

/// The power of two of threads, at most `most`, that gives none of them more than `each` of a row's elements.
inline std::int64_t team_for(std::int64_t length, int each, int most) {
  return static_cast<std::int64_t>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(ceil_div(length, each), 1, most)));
}

/// Where element `i` lies in shared memory, so that threads which each take a run of `each` meet in no bank.
inline std::string padded(const std::string& i, int each) { return text('(', i, ") + (u32)(", i, ") / ", each); }

/// Writes one launch of a step, with access to the elements of its operands.
class StepWriter : public Writer {
 public:
  StepWriter(Passes& passes, std::initializer_list<Operand> operands)
      : Writer(passes.target, passes.buffers, reach(operands), usual_group_size(passes.target)), passes_(passes) {}

  std::string read(const Operand& x, DType dtype, const Position& at) {
    return load(x.buffer, dtype, bytes(x, dtype, at));
  }
  std::string lvalue(const Operand& x, DType dtype, const Position& at) {
    return place(x.buffer, type_of(dtype), bytes(x, dtype, at));
  }

  /// Gives each element of `shape` a thread, and returns its position.
  Position one_thread_each(const Dims& shape) {
    line("const Index number = (Index)GROUP * ", group_size(), " + THREAD;");
    line("if (number >= ", index(shape.product()), ") return;");
    return unravel("number", shape);
  }

  /// A loop over `k`, which is unrolled so that arrays indexed by it stay in registers.
  void for_each_k(int count, const std::function<void()>& body) {
    line("#pragma unroll");
    line("for (i32 k = 0; k < ", count, "; ++k) {");
    body();
    line('}');
  }

  void launch(std::int64_t groups) { passes_.dispatches.push_back(finish(groups)); }

 private:
  static std::int64_t reach(std::initializer_list<Operand> operands) {
    std::int64_t most = 0;
    for (const Operand& x : operands) most = std::max(most, reach_of(x.layout, sizeof(Bits)));
    return most;
  }

  std::string bytes(const Operand& x, DType dtype, const Position& at) {
    return offset(at, x.layout.strides, x.layout.offset, size_of(dtype));
  }

  Passes& passes_;
};

}  // namespace onefold::gpu
