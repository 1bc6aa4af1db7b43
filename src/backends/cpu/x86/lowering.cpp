// Each instruction of a program, as operations on vectors.

#include <bit>

#include "backends/cpu/interpreter/tile_functions.h"
#include "backends/cpu/jit/polynomials.h"
#include "backends/cpu/x86/program_generator.h"
#include "backends/cpu/x86/vector_math.h"

namespace onefold::x86 {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the names of the registers
using jit::is_fallback;

bool is_paired(Stride stride) { return stride == Stride::first_of_pair || stride == Stride::second_of_pair; }

}  // namespace

bool Generator::calls_out(const Instruction& x) const {
  return x.opcode == Opcode::compute && !x.is(Primitive::require) && !is_fallback(x) &&
         !is_native(x.primitive, operand_dtype(x));
}

Lanes Generator::lower(int i, Extent extent) {
  const Instruction& instruction = code_[i];
  const DType dtype = instruction.dtype;
  switch (instruction.opcode) {
    case Opcode::constant: return {{constant(instruction.bits, dtype)}};
    case Opcode::parameter: {
      const auto where = [this, slot = instruction.slot] {
        m_.mov(rax, tile(offsetof(Tile, parameters)));
        return rax + slot * sizeof(Bits);
      };
      return memory_.load(where, dtype, extent);
    }
    case Opcode::iota:
      return memory_.iota(locate(i), column_stride(i), program_.strides[instruction.slot], dtype, extent);
    case Opcode::load:
    case Opcode::gather: return read(i, extent);
    case Opcode::compute: return compute(instruction, extent);
    case Opcode::reduce: reduce(instruction, accumulators_.at(i), extent); break;
    case Opcode::scan: return scanners_.at(i).advance(values_[instruction.operands[0]], extent.width);
    case Opcode::store: write(i, values_[instruction.operands[0]], extent); break;
    case Opcode::accumulate: {
      const Lanes before = read(i, extent);
      write(i, extent.width.each(dtype, [&](int k) { return join(instruction, before[k], k); }), extent);
      break;
    }
  }
  return {};
}

Lanes Generator::read(int i, Extent extent) {
  const Instruction& instruction = code_[i];
  const bool scattered = instruction.opcode == Opcode::gather && !shifts_whole_row(instruction);
  const Stride stride = program_.strides[instruction.slot];
  if (is_paired(stride) && !extent.is_tail) {
    const int part = stride == Stride::second_of_pair ? 1 : 0;
    const auto [pair, is_new] = pairs_.try_emplace(instruction.slot - part);
    if (is_new) pair->second = memory_.load_pairs(locate(i), part == 1, instruction.dtype, extent.width);
    return pair->second[part];
  }
  if (is_alternate(stride) && !scattered && (!extent.is_tail || m_.is_avx512())) {
    return memory_.load_alternate(locate(i), instruction.dtype, extent);
  }
  if (scattered || is_alternate(stride) || stride == Stride::other) {
    return memory_.load_strided(locate(i), stride == Stride::zero ? std::nullopt : std::optional(column_stride(i)),
                                scattered ? &values_[instruction.operands[0]] : nullptr, instruction.dtype, extent);
  }
  return memory_.load(locate(i), instruction.dtype, extent);
}

void Generator::write(int i, const Lanes& value, Extent extent) {
  const Stride stride = program_.strides[code_[i].slot];
  if (is_paired(stride) && !extent.is_tail) {
    if (stride == Stride::first_of_pair)
      memory_.store_pairs(locate(i), value, values_[code_[i + 1].operands[0]], code_[i].dtype, extent.width);
    return;
  }
  if (is_alternate(stride) && m_.is_avx512()) {
    return memory_.store_alternate(locate(i), value, code_[i].dtype, extent);
  }
  if (is_alternate(stride) || stride == Stride::other)
    return memory_.store_strided(locate(i), column_stride(i), value, code_[i].dtype, extent);
  const bool streams = streams_ && stride == Stride::streaming;
  const Instruction& source = code_[code_[i].operands[0]];
  if (is_half(source.dtype) && source.is(Primitive::cast) && code_[i].operands[0] >= block_.begin &&
      code_[source.operands[0]].dtype == DType::float32 && extent.width.fills_vectors_of(source.dtype)) {
    return memory_.store_narrowed(locate(i), values_[source.operands[0]], source.dtype, extent.width, streams);
  }
  memory_.store(locate(i), value, code_[i].dtype, extent, streams);
}

Vreg Generator::join(const Instruction& instruction, Vreg partial, int k) {
  const int term = instruction.operands[0];
  const Instruction& source = code_[term];
  if (instruction.reduction == Reduction::sum && is_floating(source.dtype) && source.is(Primitive::mul) &&
      term >= block_.begin) {
    return arithmetic_.multiply_add(source.dtype, values_[source.operands[0]][k], values_[source.operands[1]][k],
                                    partial);
  }
  if (instruction.reduction == Reduction::sum && source.dtype == DType::float64 && source.is(Primitive::cast) &&
      tuning().widened_sums_use_fma) {
    return arithmetic_.multiply_add(source.dtype, values_[term][k], constant(std::bit_cast<Bits>(1.0), source.dtype),
                                    partial);
  }
  return arithmetic_.apply(combiner_of(instruction.reduction), instruction.dtype, partial, values_[term][k]);
}

void Generator::reduce(const Instruction& instruction, const Lanes& partials, Extent extent) {
  for (int k = 0; k < extent.width.registers(instruction.dtype); ++k) {
    const Vreg joined = join(instruction, partials[k], k);
    m_.assign(partials[k], extent.is_tail
                               ? arithmetic_.select(memory_.tail_mask(instruction.dtype)[k], joined, partials[k])
                               : joined);
  }
}

Lanes Generator::compute(const Instruction& instruction, Extent extent) {
  if (std::optional<Lanes> shorter = compute_with_operands(instruction, extent)) return *std::move(shorter);
  std::vector<Lanes> operands;
  operands.reserve(instruction.used().size());
  SmallVector<DType, 3> dtypes;
  for (const int operand : instruction.used()) {
    operands.push_back(values_[operand]);
    dtypes.push_back(code_[operand].dtype);
  }
  if (instruction.is(Primitive::require)) return require(instruction, operands[0], operands[1], extent);
  const DType dtype = instruction.dtype;
  if (!calls_out(instruction) && !is_fallback(instruction))
    return arithmetic_.compute(instruction.primitive, dtypes.back(), dtype, operands, extent.width);
  TileFunction function = vector_math(instruction.primitive, dtype);
  if (is_fallback(instruction)) {
    if (function == nullptr) function = tile_function(instruction.primitive, dtype, dtype);
    return memory_.call_if_any(operands.back(), function, std::span(operands).first(operands.size() - 1), dtypes, dtype,
                               extent);
  }
  if (function == nullptr) function = tile_function(instruction, code_);
  return memory_.call(function, operands, dtypes, dtype, extent);
}

Lanes Generator::require(const Instruction& instruction, const Lanes& value, const Lanes& holds, Extent extent) {
  const DType dtype = instruction.dtype;
  const Lanes mask = arithmetic_.mask_for(dtype, holds, extent.width);
  const auto fault = [this, slot = instruction.slot] {
    m_.mov(rax, tile(offsetof(Tile, faults)));
    return rax + slot * sizeof(Fault);
  };
  memory_.note_first_failure(fault, value, mask, dtype, extent);
  return extent.width.each(dtype,
                           [&](int k) { return arithmetic_.apply(Primitive::bit_and, dtype, value[k], mask[k]); });
}

std::optional<Lanes> Generator::compute_with_operands(const Instruction& instruction, Extent extent) {
  const DType dtype = instruction.dtype;
  const auto [a, b, c] = instruction.operands;
  const Width width = extent.width;
  if (instruction.is(Primitive::fma)) {
    const auto is_negation = [&](int x) { return x >= block_.begin && code_[x].is(Primitive::neg); };
    const auto plain = [&](int x) -> const Lanes& { return values_[is_negation(x) ? code_[x].operands[0] : x]; };
    return width.each(dtype, [&, a = a, b = b, c = c](int k) {
      return arithmetic_.multiply_add(dtype, plain(a)[k], plain(b)[k], plain(c)[k], is_negation(a) != is_negation(b),
                                      is_negation(c));
    });
  }
  if (instruction.is(Primitive::cast) && a >= block_.begin && program_.is_dense_load(code_[a]) && !extent.is_tail &&
      ((code_[a].dtype == DType::float32 && dtype == DType::float64) ||
       (code_[a].dtype == DType::float16 && dtype == DType::float32))) {
    return memory_.load_widened(locate(a), dtype, width);
  }
  // The only constants are those of the polynomials, and the bounds of a strip. None is NaN.
  if (b == absent || code_[b].opcode != Opcode::constant) return std::nullopt;
  const Lanes& x = values_[a];
  if (dtype == DType::int32 && (instruction.is(Primitive::shl) || instruction.is(Primitive::shr))) {
    const auto count = static_cast<int>(code_[b].bits);
    return width.each(dtype, [&](int k) { return arithmetic_.shift(instruction.primitive, x[k], count); });
  }
  if (is_floating(dtype) && (instruction.is(Primitive::min) || instruction.is(Primitive::max))) {
    const Vreg bound = values_[b][0];
    return width.each(dtype, [&](int k) { return arithmetic_.clamp(instruction.primitive, dtype, x[k], bound); });
  }
  return std::nullopt;
}

}  // namespace onefold::x86
