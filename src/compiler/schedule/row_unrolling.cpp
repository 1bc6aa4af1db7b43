#include "compiler/schedule/row_unrolling.h"

#include "compiler/ir/dependence.h"
#include "compiler/schedule/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t least_to_unroll = 16384;  // the rows that are left over take a launch of their own

/// What a kernel that reduces its rows does along each.
struct RowWork {
  int cost = 0;  ///< For each column.
  int streams = 0;
  int reductions = 0;
  bool is_dense = true;
  bool stores = false;
  bool waits = false;  ///< Some of it needs a reduction's result.
};

RowWork work_along_rows(const Kernel& kernel) {
  const int last = kernel.extents.size() - 1;
  RowWork work;
  const Dependence on = dependence_in(kernel, [&](const Access& access) { return access.strides[last] != 0; });
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    const Instruction& x = kernel.code[i];
    const bool reduces = x.opcode == Opcode::reduce;
    const std::int64_t stride = x.has_access() ? kernel.accesses[x.slot].strides[last] : 0;
    work.cost += reduces || on.varies[i] ? x.cost() : 0;
    work.streams += stride != 0 && kernel.accesses[x.slot].strides[last - 1] != 0 ? 1 : 0;
    work.reductions += reduces ? 1 : 0;
    work.is_dense &= stride == 0 || stride == 1;
    work.stores |= stride != 0 && x.writes();
    work.waits |= on.follows[i] && on.varies[i];
  }
  return work;
}

/// Its accumulators in memory are then touched less often, and its reads are several streams, which the prefetcher
/// serves faster than one.
int rows_of_column_reduction(const Kernel& kernel) {
  constexpr std::int64_t least_rows = 16;
  const int axis = kernel.extents.size() - 2;
  const bool is_small = kernel.code.size() <= 32 && accesses_along(kernel, axis) <= 4;
  return is_small && kernel.extents[axis] >= least_rows && kernel.extents.product() >= least_to_unroll ? 4 : 1;
}

int rows_of_row_reduction(const Kernel& kernel) {
  constexpr std::int64_t many_rows = 64;
  constexpr int most_cost = 12;  // beyond it the kernel waits for arithmetic, not for memory
  constexpr std::int64_t most_columns_to_overlap = 2048;
  const std::int64_t rows = kernel.extents[kernel.extents.size() - 2];
  const bool is_large = kernel.extents.product() >= least_to_unroll;
  const RowWork work = work_along_rows(kernel);
  if (!work.is_dense || rows == 1 || kernel.code.size() > 80) return 1;
  // As in a matrix-vector product: what all rows read is then read once.
  if (!work.stores && work.streams <= 2 && work.reductions <= 2 && work.cost <= most_cost && rows >= many_rows &&
      (is_large || rows % 4 == 0)) {
    return 4;
  }
  // A pass must wait for the reductions before it, and for the slow work on their results. Two rows wait together.
  return work.waits && is_large && kernel.extents.back() <= most_columns_to_overlap ? 2 : 1;
}

/// An outer axis along which a column reduction reads one large matrix again and again, as a product of integers does.
int axis_sharing_loads(const Kernel& kernel) {
  const int last = kernel.extents.size() - 1;
  if (std::ranges::count_if(kernel.code, &Instruction::writes) > 1) return absent;  // the registers would not suffice
  for (int axis = last - 2; axis >= 0; --axis) {
    const auto is_shared = [&](const Instruction& x) {
      if (!x.has_access()) return true;
      const Dims& strides = kernel.accesses[x.slot].strides;
      return x.writes() ? strides[axis] != 0 : strides[last] == 0 || strides[axis] == 0;
    };
    if (kernel.extents[axis] >= 16 && std::ranges::all_of(kernel.code, is_shared)) return axis;
  }
  return absent;
}

/// The kernel unrolled along `axis`, and then one for what is left over.
std::vector<Kernel> in_parts(Kernel kernel, int axis, int parts) {
  if (parts == 1) return {std::move(kernel)};
  kernel.reduced[axis] = 0;  // it may number the chunks of a reduced axis, whose results stay apart
  Kernel rest = kernel;
  rest.extents[axis] %= parts;
  kernel.extents[axis] -= rest.extents[axis];
  for (Access& access : rest.accesses) access.offset += kernel.extents[axis] * access.strides[axis];
  std::vector<Kernel> kernels{unrolled(kernel, axis, parts)};
  if (rest.extents[axis] > 0) kernels.push_back(std::move(rest));
  return kernels;
}

}  // namespace

Kernel unrolled(const Kernel& kernel, int axis, int parts) {
  Kernel result{kernel.extents, kernel.reduced, {}, {}, kernel.checks};
  result.extents[axis] /= parts;
  const bool still_reduces = result.extents.product() > kept_size(kernel);
  std::vector<std::vector<int>> copies(parts);  // for each part, its copy of each instruction
  for (const Instruction& instruction : kernel.code) {
    const bool accumulates =
        instruction.opcode == Opcode::accumulate && kernel.accesses[instruction.slot].strides[axis] == 0;
    if (accumulates || (instruction.opcode == Opcode::reduce && kernel.reduced[axis] != 0)) {
      std::vector<int> terms;
      terms.reserve(2 * copies.size());
      for (const std::vector<int>& copy : copies) terms.push_back(copy[instruction.operands[0]]);
      for (std::size_t i = 0; i + 1 < terms.size(); i += 2) {
        terms.push_back(result.add({.opcode = Opcode::compute,
                                    .dtype = instruction.dtype,
                                    .primitive = combiner_of(instruction.reduction),
                                    .operands = {terms[i], terms[i + 1], absent}}));
      }
      Instruction reduce = instruction;
      reduce.operands[0] = terms.back();
      if (accumulates) result.add(reduce, kernel.accesses[instruction.slot]);
      for (std::vector<int>& copy : copies)
        copy.push_back(still_reduces && !accumulates ? result.add(reduce) : terms.back());
      continue;
    }
    for (int part = 0; part < parts; ++part) {
      const Instruction copy = instruction.renumbered(copies[part]);
      if (!instruction.has_access()) {
        copies[part].push_back(result.add(copy));
        continue;
      }
      Access access = kernel.accesses[instruction.slot];
      access.offset += part * result.extents[axis] * access.strides[axis];
      copies[part].push_back(result.add(copy, access));
    }
  }
  return result;
}

std::int64_t accesses_along(const Kernel& kernel, int axis) {
  return std::ranges::count_if(kernel.accesses, [&](const Access& access) { return access.strides[axis] != 0; });
}

bool may_unroll_rows(const Kernel& kernel) {
  return kernel.extents.size() >= 2 && kernel.has(Opcode::reduce) != kernel.has(Opcode::accumulate);
}

std::vector<Kernel> with_rows_at_once(const Kernel& kernel) {
  const int row_axis = kernel.extents.size() - 2;
  if (kernel.has(Opcode::reduce)) return in_parts(kernel, row_axis, rows_of_row_reduction(kernel));
  const int rows = rows_of_column_reduction(kernel);
  const int shared = rows > 1 ? axis_sharing_loads(kernel) : absent;
  std::vector<Kernel> kernels = in_parts(kernel, row_axis, rows);
  if (shared == absent) return kernels;
  std::vector<Kernel> jammed = in_parts(kernels[0], shared, 4);
  jammed.insert(jammed.end(), kernels.begin() + 1, kernels.end());
  return jammed;
}

}  // namespace onefold
