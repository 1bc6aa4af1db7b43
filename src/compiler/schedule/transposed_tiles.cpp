#include "compiler/schedule/transposed_tiles.h"

#include <cstdlib>

#include "compiler/tuning.h"

namespace onefold {
namespace {

constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t least_side = 8;
constexpr std::int64_t least_rows = 16;
constexpr std::int64_t least_columns = 64;
constexpr std::int64_t rows_of_a_wide_tile = 64;

/// The instructions that share one copy. Each is one element further on than the last.
using Group = std::vector<int>;

class Planner {
 public:
  Planner(Kernel& kernel, Launch& launch) : kernel_(kernel), launch_(launch), row_axis_(kernel.extents.size() - 2) {}

  bool plan() {
    if (kernel_.has(Opcode::accumulate)) return false;
    for (int i = 0; i < std::ssize(kernel_.code); ++i) {
      const Instruction& x = kernel_.code[i];
      const bool moves = x.opcode == Opcode::load || x.opcode == Opcode::store;
      if (moves && size_of(x.dtype) >= 4 && std::abs(access(i).strides.back()) > 2) strided_.push_back(i);
    }
    return !strided_.empty() && (transpose_rows() || transpose_short_runs());
  }

 private:
  const Access& access(int i) const { return kernel_.accesses[kernel_.code[i].slot]; }

  std::int64_t bytes_of(const std::vector<Group>& groups) const {
    std::int64_t bytes = 0;
    for (const Group& group : groups) bytes += std::ssize(group) * size_of(kernel_.code[group[0]].dtype);
    return bytes;
  }

  /// For operands that are dense down the columns. Tiles are wide, since the other operands stream along rows.
  bool transpose_rows() {
    std::vector<Group> groups;
    for (const int i : strided_) {
      if (access(i).strides[row_axis_] == 1) groups.push_back({i});
    }
    if (groups.empty() || std::min(launch_.rows(), launch_.columns()) < least_side) return false;
    const std::int64_t bytes = bytes_of(groups);
    const bool takes_whole_rows = kernel_.has(Opcode::reduce) || kernel_.has(Opcode::scan);
    const std::int64_t widest =
        round_up(ceil_div(tuning().bytes_per_wide_tile / bytes, rows_of_a_wide_tile), least_columns);
    const std::int64_t columns = takes_whole_rows ? launch_.columns() : std::min(widest, launch_.columns());
    if (least_rows * columns * bytes > tuning().most_bytes_per_tile) return false;
    const std::int64_t rows =
        round_up(ceil_div(tuning().bytes_per_square_tile / bytes, std::max(columns, least_columns)), least_rows);
    launch_.tile_columns = columns;
    launch_.tile_rows = std::min(takes_whole_rows ? rows : std::max(rows, rows_of_a_wide_tile), launch_.rows());
    for (const Group& group : groups) redirect(group, 0);
    return true;
  }

  /// For short rows that were written out, one to a lane, so that each of their elements has an access of its own.
  bool transpose_short_runs() {
    if (kernel_.has(Opcode::reduce) || kernel_.has(Opcode::scan) || launch_.columns() < least_columns) return false;
    std::ranges::stable_sort(strided_, {}, [&](int i) { return access(i).offset; });
    std::vector<Group> groups;
    for (const int i : strided_) {
      const auto group = std::ranges::find_if(groups, [&](const Group& x) { return continues(x, i); });
      group == groups.end() ? groups.push_back({i}) : group->push_back(i);
    }
    std::erase_if(groups, [&](const Group& x) {
      const bool is_packed = std::ssize(x) == access(x[0]).strides.back();
      return std::ssize(x) < least_side && !(is_packed && x.size() <= 4);
    });
    if (groups.empty()) return false;
    const std::int64_t columns = tuning().bytes_per_flat_tile / bytes_of(groups) / least_columns * least_columns;
    launch_.tile_columns = std::min(std::max(columns, least_columns), launch_.columns());
    launch_.tile_rows = 1;
    for (const Group& group : groups) redirect(group, std::ssize(group));
    return true;
  }

  bool continues(const Group& group, int i) const {
    Access next = access(group.back());
    ++next.offset;
    const Instruction& last = kernel_.code[group.back()];
    return next == access(i) && last.opcode == kernel_.code[i].opcode && last.dtype == kernel_.code[i].dtype &&
           std::ssize(group) < std::abs(next.strides.back());
  }

  void redirect(const Group& group, std::int64_t run) {
    const Instruction first = kernel_.code[group[0]];
    const int size = size_of(first.dtype);
    Access memory = access(group[0]);
    memory.offset *= size;
    for (std::int64_t& stride : memory.strides) stride *= size;
    // An odd number of lines, so that a column of the copy spreads over all the sets of the cache.
    const std::int64_t stride = round_up(launch_.tile_columns * size, line_bytes) | line_bytes;
    launch_.transposed.push_back({memory, run, launch_.scratch_bytes, stride, size, first.writes()});

    Access copy{Launch::row_scratch, launch_.scratch_bytes / size, Dims::filled(kernel_.extents.size(), 0)};
    copy.strides[row_axis_] = stride / size;
    copy.strides.back() = 1;
    for (const int i : group) {
      kernel_.code[i].slot = static_cast<int>(kernel_.accesses.size());
      kernel_.accesses.push_back(copy);
      copy.offset += stride / size;
    }
    launch_.scratch_bytes += std::max(run, launch_.tile_rows) * stride;
  }

  Kernel& kernel_;
  Launch& launch_;
  int row_axis_;
  std::vector<int> strided_;
};

}  // namespace

bool transpose_tiles(Kernel& kernel, Launch& launch) { return Planner(kernel, launch).plan(); }

}  // namespace onefold
