#include "backends/cpu/fused_step.h"

#include <utility>

#include "compiler/schedule/schedule.h"
#include "compiler/tuning.h"
#include "core/per_thread.h"
#include "runtime/parallel.h"

namespace onefold {
namespace {

/// Within the row if that is long, and otherwise some rows on, since the tile may end where the row does.
std::int64_t distance_ahead(const Access& access, std::int64_t columns) {
  const Tuning& tuned = tuning();
  const std::int64_t row_bytes = columns * access.strides.back();
  const std::int64_t row_stride = access.strides[access.strides.size() - 2];
  if (row_bytes <= 0 || row_bytes > 2 * tuned.prefetch_distance || row_stride == 0 || row_stride == row_bytes)
    return tuned.stream_prefetch_distance;
  return ceil_div(tuned.prefetch_distance, row_bytes) * row_stride;
}

/// The operands of a map that fit the cache were most likely just written. Those of a reduction may be a model's
/// weights. A map with much arithmetic has time to spare for prefetching anyway.
bool is_map_in_cache(const Kernel& kernel) {
  if (kernel.has(Opcode::reduce) || kernel.has(Opcode::gather)) return false;
  constexpr int most_cost = 24;
  std::int64_t bytes = 0;
  int cost = 0;
  for (const Instruction& x : kernel.code) {
    cost += x.cost();
    const bool moves = x.reads() || x.writes();
    if (moves && !kernel.accesses[x.slot].strides.contains(0)) bytes += kernel.extents.product() * size_of(x.dtype);
  }
  return cost <= most_cost && bytes < tuning().most_bytes_of_a_cached_map;
}

/// What a thread keeps from one launch to the next, so that a launch allocates nothing.
struct ThreadMemory {
  std::vector<Cursor> cursors;
  std::vector<Fault> faults;
  Allocation scratch;
};

class FusedStep final : public Executable {
 public:
  FusedStep(const Kernel& kernel, Schedule schedule, const std::function<CompiledProgram(const Program&)>& compile,
            Transposer transpose)
      : kind_(schedule.kind),
        workspace_bytes_(schedule.workspace_bytes),
        checks_(kernel.checks),
        transpose_(transpose) {
    for (Launch& launch : schedule.launches) {
      Dims tiles = launch.extents;
      tiles[tiles.size() - 2] = ceil_div(launch.rows(), launch.tile_rows);
      tiles.back() = ceil_div(launch.columns(), launch.tile_columns);
      CompiledProgram compiled = compile(launch.program);
      std::vector<Cursor> cursors;
      cursors.reserve(launch.accesses.size());
      for (const Access& access : launch.accesses) {
        cursors.push_back(
            {0, access.strides[tiles.size() - 2], access.strides.back(), distance_ahead(access, launch.tile_columns)});
      }
      stages_.push_back({std::move(launch), std::move(compiled), tiles, tiles.product(), std::move(cursors)});
    }
  }

  void run(std::byte* const* buffers, std::byte* workspace) const override {
    for (const Stage& stage : stages_) {
      const int threads = stage.tile_count == 1 ? 1 : threads_for(stage.launch.cost);
      if (threads == 1 && can_run_whole(stage)) {
        run_whole(stage, buffers, workspace);
        continue;
      }
      const auto work = [&](std::int64_t begin, std::int64_t end) { run_tiles(stage, begin, end, buffers, workspace); };
      if (threads == 1) {
        work(0, stage.tile_count);
      } else if (checks_.empty()) {
        balanced_for(stage.tile_count, threads, std::cref(work));
      } else {
        parallel_for(stage.tile_count, threads, std::cref(work));  // so that the same fault is always reported
      }
    }
  }

  std::int64_t workspace_bytes() const override { return workspace_bytes_; }

  KernelReport report(const BufferNamer& name) const override {
    const auto by_cost = [](const Stage& stage) { return stage.launch.cost; };
    KernelReport report{std::string(kind_), std::string(std::ranges::max_element(stages_, {}, by_cost)->compiled.path)};
    for (const Stage& stage : stages_) report.code += to_string(stage.launch, name);
    return report;
  }

 private:
  struct Stage {
    Launch launch;
    CompiledProgram compiled;
    Dims tiles;
    std::int64_t tile_count;
    std::vector<Cursor> cursors;  ///< Without their addresses.
  };

  bool can_run_whole(const Stage& stage) const {
    const Launch& launch = stage.launch;
    const bool is_one_tile = stage.tile_count == 1 || (!launch.needs_tiles && launch.extents.size() == 2);
    return is_one_tile && checks_.empty() && launch.scratch_bytes == 0 && launch.transposed.empty() &&
           launch.unaligned_stream == absent;
  }

  /// `run_tiles` would cost more than the arithmetic of a small call.
  static void run_whole(const Stage& stage, std::byte* const* buffers, std::byte* workspace) {
    const Launch& launch = stage.launch;
    SmallVector<Cursor, 16> cursors(stage.cursors);
    Cursor* cursor = cursors.data();
    for (const Access& access : launch.accesses) {
      const std::byte* own = access.buffer == Launch::workspace ? workspace : nullptr;
      const std::byte* base = access.buffer >= 0 ? buffers[access.buffer] : own;
      cursor++->address = reinterpret_cast<std::intptr_t>(base) + access.offset;
    }
    stage.compiled.routine->run({launch.rows(), launch.columns(), launch.parameters.data(), cursors.data(), nullptr});
  }

  void run_tiles(const Stage& stage, std::int64_t begin, std::int64_t end, std::byte* const* buffers,
                 std::byte* workspace) const {
    auto& memory = per_thread<ThreadMemory>();
    const Launch& launch = stage.launch;
    if (memory.cursors.size() < launch.accesses.size()) memory.cursors.resize(launch.accesses.size());
    if (!checks_.empty()) memory.faults.assign(checks_.size(), {});
    if (std::cmp_less(memory.scratch.capacity(), launch.scratch_bytes))
      memory.scratch = Allocation(launch.scratch_bytes);
    const std::byte* const own_buffers[] = {nullptr, workspace, memory.scratch.data()};

    const int row_axis = launch.extents.size() - 2;
    Dims tile = begin == 0 ? Dims::filled(row_axis + 2, 0) : unravel(begin, stage.tiles);
    for (std::int64_t i = begin; i < end; ++i, advance(tile, stage.tiles)) {
      Dims corner = tile;
      corner[row_axis] *= launch.tile_rows;
      corner.back() *= launch.tile_columns;
      const auto start_of = [&](const Access& access) {
        const std::byte* base = access.buffer >= 0 ? buffers[access.buffer] : own_buffers[-1 - access.buffer];
        const std::int64_t within = access.buffer == Launch::row_scratch ? 0 : dot(corner, access.strides);
        return reinterpret_cast<std::intptr_t>(base) + access.offset + within;
      };
      const std::int64_t rows = std::min(launch.tile_rows, launch.rows() - corner[row_axis]);
      const std::int64_t columns = std::min(launch.tile_columns, launch.columns() - corner.back());
      const auto transpose = [&](bool stores) {
        for (const Launch::Transposed& x : launch.transposed) {
          if (x.is_store != stores) continue;
          auto* const original = reinterpret_cast<std::byte*>(start_of(x.memory));
          std::byte* const copy = memory.scratch.data() + x.copy_offset;
          const std::int64_t run = x.run > 0 ? x.run : rows;
          transpose_(stores ? Transposition{copy, x.copy_stride, original, x.memory.strides.back(), run, columns}
                            : Transposition{original, x.memory.strides.back(), copy, x.copy_stride, columns, run},
                     x.element_bytes);
        }
      };
      const auto run_columns = [&](std::int64_t count) {
        for (std::size_t slot = 0; slot < stage.cursors.size(); ++slot) {
          memory.cursors[slot] = stage.cursors[slot];
          memory.cursors[slot].address = start_of(launch.accesses[slot]);
        }
        stage.compiled.routine->run(
            {rows, count, launch.parameters.data(), memory.cursors.data(), memory.faults.data()});
      };
      if (launch.unaligned_stream != absent) {
        // Up to half a line, then up to a line, then the rest: each part is aligned, or is shorter than a vector.
        const Access& stream = launch.accesses[launch.unaligned_stream];
        const std::int64_t end_column = corner.back() + columns;
        for (const std::int64_t alignment : {32, 64, 0}) {
          const std::int64_t left = end_column - corner.back();
          const std::int64_t count =
              alignment == 0 ? left : std::min(left, (-start_of(stream) & (alignment - 1)) / stream.strides.back());
          if (count > 0) run_columns(count);
          corner.back() += count;
        }
        continue;
      }
      transpose(false);
      run_columns(columns);
      transpose(true);
    }
    for (std::size_t i = 0; i < checks_.size(); ++i) {
      if (memory.faults[i].happened) checks_[i].report(memory.faults[i].value);
    }
  }

  std::string_view kind_;
  std::int64_t workspace_bytes_;
  std::vector<Check> checks_;
  Transposer transpose_;
  std::vector<Stage> stages_;
};

}  // namespace

std::unique_ptr<Executable> compile_fused(const Kernel& kernel, std::span<const BufferFacts> buffers,
                                          const std::function<CompiledProgram(const Program&)>& compile,
                                          Transposer transpose) {
  const bool prefetches = !is_map_in_cache(kernel);
  const auto dense_store = [&](int buffer) {
    const std::int64_t bytes = buffers[buffer].fresh_bytes;
    if (prefetches && bytes >= tuning().least_bytes_to_stream) return Stride::streaming;
    return prefetches && bytes >= tuning().least_bytes_to_prefetch ? Stride::prefetched : Stride::unit;
  };
  const LaunchOptions options{
      .prefetches = prefetches, .dense_store = dense_store, .transposes_tiles = transpose != nullptr};
  return std::make_unique<FusedStep>(kernel, schedule(kernel, options), compile, transpose);
}

}  // namespace onefold
