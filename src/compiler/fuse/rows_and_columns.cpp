#include "compiler/fuse/rows_and_columns.h"

#include <optional>

#include "compiler/fuse/merge.h"
#include "compiler/schedule/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t shortest_row = 64;
constexpr std::int64_t longest_row = 16384;
constexpr std::int64_t least_rows_in_a_chunk = 32;
constexpr std::int64_t most_rows_in_a_lone_chunk = 256;
constexpr std::int64_t enough_chunks = 16;  // to keep threads busy
constexpr std::int64_t most_chunks = 64;

/// The step as a kernel over rows and columns, if it runs along dense rows and reduces just these axes.
std::optional<Kernel> over_matrix(const Step& step, const Dims& reduced) {
  const auto* given = std::get_if<Kernel>(&step);
  if (given == nullptr || !given->has(Opcode::reduce)) return std::nullopt;
  Kernel kernel = *given;
  coalesce(kernel);
  const auto is_dense = [](const Access& access) { return access.strides[1] == 0 || access.strides[1] == 1; };
  if (kernel.reduced != reduced || !std::ranges::all_of(kernel.accesses, is_dense)) return std::nullopt;
  return kernel;
}

/// Whether it has one round of reductions down the columns, and stores nothing but one row.
bool only_reduces_columns(const Kernel& kernel) {
  std::vector<bool> is_late;
  for (const Instruction& x : kernel.code) {
    const bool follows_reduction = std::ranges::any_of(x.used(), [&](int operand) { return is_late[operand]; });
    if (x.opcode == Opcode::reduce && follows_reduction) return false;
    if (x.writes() && kernel.accesses[x.slot].strides[0] != 0) return false;
    is_late.push_back(follows_reduction || x.opcode == Opcode::reduce);
  }
  return true;
}

bool reads_whole_matrix_of(const Kernel& reader, const Kernel& other) {
  return std::ranges::any_of(reader.accesses, [&](const Access& access) {
    return access.buffer != Access::no_buffer && !access.strides.contains(0) &&
           std::ranges::count(other.accesses, access) > 0;
  });
}

/// The kernels that take the place of two.
struct Replacement {
  Kernel both, combine;
  std::vector<Buffer> partials;  ///< For each reduction. They follow the other buffers.
};

/// Fills each place that the kernel accumulates into with the identity of its reduction.
Kernel initializer_for(const Kernel& kernel) {
  Kernel result{{kernel.extents[0] * kernel.extents[2]}, {0}};
  for (const Instruction& x : kernel.code) {
    if (x.opcode != Opcode::accumulate) continue;
    const int identity = result.add({.dtype = x.dtype, .bits = identity_of(x.reduction, x.dtype)});
    result.add(store_of(x.dtype, identity), {kernel.accesses[x.slot].buffer, 0, {1}});
  }
  return result;
}

std::optional<Replacement> joined(Kernel by_row, const Kernel& by_column, std::span<const Buffer> buffers,
                                  const Capabilities& capabilities) {
  const auto first_buffer = static_cast<int>(buffers.size());
  const std::int64_t rows = by_row.extents[0];
  const std::int64_t columns = by_row.extents[1];
  const std::int64_t chunks = capabilities.chunks_to_accumulate(rows, columns);
  if (by_column.extents != by_row.extents || chunks == 1 || !only_reduces_columns(by_column) ||
      !reads_whole_matrix_of(by_column, by_row)) {
    return std::nullopt;
  }
  Replacement result{.combine = {{chunks, columns}, {1, 0}}};
  result.combine.checks = by_column.checks;
  Kernel terms = by_column;
  terms.split_axis(0, rows / chunks);
  terms.reduced = {0, 0, 0};
  std::vector<int> numbers;
  for (const Instruction& x : by_column.code) {
    Instruction copy = x.renumbered(numbers);
    if (x.opcode == Opcode::reduce) {
      const int buffer = first_buffer + static_cast<int>(result.partials.size());
      result.partials.push_back({chunks * columns * size_of(x.dtype), false});
      Instruction accumulate = x;
      accumulate.opcode = Opcode::accumulate;
      terms.add(accumulate, {buffer, 0, {columns, 0, 1}});
      copy.operands[0] = result.combine.add({.opcode = Opcode::load, .dtype = x.dtype}, {buffer, 0, {columns, 1}});
    }
    numbers.push_back(x.has_access() ? result.combine.add(copy, by_column.accesses[x.slot]) : result.combine.add(copy));
  }
  by_row.split_axis(0, rows / chunks);
  std::optional<Kernel> both = merged(
      std::move(by_row), terms.pruned([&](const Access& access) { return access.buffer >= first_buffer; }), buffers);
  if (!both) return std::nullopt;
  result.both = *std::move(both);
  result.combine = result.combine.pruned([](const Access& /*access*/) { return true; });
  return result;
}

}  // namespace

std::int64_t chunks_for_threads(std::int64_t rows, std::int64_t columns) {
  if (columns < shortest_row || columns > longest_row) return 1;
  std::int64_t chunks = std::clamp<std::int64_t>(rows / least_rows_in_a_chunk, 1, most_chunks);
  while (rows % chunks != 0) --chunks;
  return chunks >= enough_chunks || rows / chunks <= most_rows_in_a_lone_chunk ? chunks : 1;
}

bool fuse_rows_and_columns(StepList& list, const Capabilities& capabilities) {
  if (list.steps.size() < 2) return false;
  bool changed = false;
  std::vector<Step> steps;
  steps.reserve(list.steps.size());
  for (Step& step : list.steps) {
    const std::optional<Kernel> by_column = steps.empty() ? std::nullopt : over_matrix(step, {1, 0});
    std::optional<Kernel> by_row = by_column ? over_matrix(steps.back(), {0, 1}) : std::nullopt;
    std::optional<Replacement> replacement =
        by_row ? joined(*std::move(by_row), *by_column, list.buffers, capabilities) : std::nullopt;
    if (!replacement) {
      steps.push_back(std::move(step));
      continue;
    }
    changed = true;
    steps.pop_back();
    if (!capabilities.accumulates_in_registers) steps.emplace_back(initializer_for(replacement->both));
    steps.emplace_back(std::move(replacement->both));
    steps.emplace_back(std::move(replacement->combine));
    list.buffers.insert(list.buffers.end(), replacement->partials.begin(), replacement->partials.end());
  }
  list.steps = std::move(steps);
  return changed;
}

}  // namespace onefold
