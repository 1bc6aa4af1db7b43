#include "compiler/schedule/loop_nest.h"

#include "compiler/debug.h"
#include "compiler/ir/verify.h"
#include "compiler/schedule/scans.h"
#include "compiler/schedule/transposed_tiles.h"
#include "compiler/tuning.h"

namespace onefold {
namespace {

using Level = Program::Level;

constexpr int cost_of_strided_access = 7;
constexpr std::int64_t elements_per_tile = 16384;
constexpr std::int64_t transpose_tile = 64;
constexpr std::int64_t least_columns_to_cut = 2048;
constexpr std::int64_t least_columns_of_long_row = 1024;
constexpr std::int64_t line_bytes = 64;

class LaunchBuilder {
 public:
  LaunchBuilder(Kernel kernel, const LaunchOptions& options)
      : kernel_(std::move(kernel)), options_(options), facts_(kernel_.code.size()) {}

  Launch build() {
    while (kernel_.extents.size() < 2) {
      kernel_.extents.insert(0, 1);
      for (Access& access : kernel_.accesses) access.strides.insert(0, 0);
    }
    launch_.extents = kernel_.extents;
    if (kernel_.has(Opcode::scan) && kernel_.reduced.back() == 0) {
      scan_down_columns();
    } else if (!options_.transposes_tiles || !transpose_tiles(kernel_, launch_)) {
      choose_tiles();
    }
    const auto is_long = [](const Instruction& x) {
      return x.opcode == Opcode::compute && is_transcendental(x.primitive);
    };
    launch_.program.unrolls_far =
        launch_.tile_columns >= least_columns_of_long_row && std::ranges::any_of(kernel_.code, is_long);
    launch_.program.code.reserve(kernel_.code.size());
    launch_.accesses.reserve(kernel_.accesses.size());
    classify();
    const int passes = plan_passes();
    emit_block(Level::once, [&](int i) { return facts_[i].level == Level::once; });
    for (int phase = 0; phase <= passes; ++phase) {
      emit_block(Level::row, [&](int i) {
        const int when = kernel_.code[i].writes() ? passes : facts_[i].phase;
        return facts_[i].level == Level::row && kernel_.code[i].opcode != Opcode::reduce && when == phase;
      });
      if (phase < passes) emit_pass(phase);
    }
    for (const Program::Block& block : launch_.program.blocks) find_pairs(block);
    return std::move(launch_);
  }

 private:
  struct Facts {
    Level level = Level::once;
    int phase = 0;  ///< How many passes must come before it.
    int cost = 0;   ///< Of computing it again in a later pass.
    int first_pass = absent;
    int scratch = absent;  ///< The access that keeps it.
    int emitted = absent;  ///< Its latest number in the program.
  };

  void scan_down_columns() {
    launch_.tile_rows = launch_.rows();
    launch_.tile_columns = std::min(launch_.columns(), tuning().accumulators_per_tile / 2);
    kernel_ = with_carries_in_memory(kernel_, [&](DType dtype) { return reserve_scratch(dtype); });
    facts_.resize(kernel_.code.size());
  }

  void classify() {
    const int rank = kernel_.extents.size();
    for (int i = 0; i < std::ssize(facts_); ++i) {
      const Instruction& instruction = kernel_.code[i];
      Facts& facts = facts_[i];
      facts.cost = instruction.cost();
      for (const int operand : instruction.used()) {
        facts.level = std::max(facts.level, facts_[operand].level);
        facts.phase = std::max(facts.phase, facts_[operand].phase);
        if (facts_[operand].level == Level::pass) facts.cost = std::min(facts.cost + facts_[operand].cost, 1000);
      }
      if (instruction.has_access()) {
        const Dims& strides = kernel_.accesses[instruction.slot].strides;
        if (strides[rank - 2] != 0 || instruction.writes()) facts.level = std::max(facts.level, Level::row);
        if (strides[rank - 1] != 0) facts.level = Level::pass;
        if (stride_of(strides.back()) == Stride::other) facts.cost += cost_of_strided_access;
      }
      if (instruction.opcode == Opcode::scan) facts.level = Level::pass;
      if (instruction.opcode == Opcode::reduce) {
        facts.level = Level::row;
        ++facts.phase;
      }
    }
  }

  /// Stores wait for the last pass, so that an output can take the place of an input.
  int plan_passes() {
    int passes = 0;
    for (int i = 0; i < std::ssize(facts_); ++i) {
      passes = std::max(passes, facts_[i].phase + (facts_[i].level == Level::pass ? 1 : 0));
    }
    members_.assign(passes, std::vector<bool>(facts_.size()));
    for (int pass = 0; pass < passes; ++pass) {
      std::vector<bool>& members = members_[pass];
      for (int i = static_cast<int>(facts_.size()) - 1; i >= 0; --i) {
        const Instruction& instruction = kernel_.code[i];
        Facts& facts = facts_[i];
        if (instruction.opcode == Opcode::reduce) members[i] = facts.phase == pass + 1;
        if (instruction.writes()) members[i] = facts.level == Level::pass && pass == passes - 1;
        if (!members[i]) continue;
        if (facts.first_pass == absent) {
          facts.first_pass = pass;
        } else if (facts.cost > options_.most_cost_to_recompute) {
          if (facts.scratch == absent)
            facts.scratch = find_or_append(kernel_.accesses, reserve_scratch(instruction.dtype));
          continue;
        }
        for (const int operand : instruction.used())
          members[operand] = members[operand] || facts_[operand].level == Level::pass;
      }
    }
    return passes;
  }

  /// A place for each column of a tile.
  Access reserve_scratch(DType dtype) {
    Access access{Launch::row_scratch, launch_.scratch_bytes / size_of(dtype), Dims::filled(kernel_.extents.size(), 0)};
    access.strides.back() = 1;
    launch_.scratch_bytes += round_up(launch_.tile_columns * size_of(dtype), line_bytes);
    return access;
  }

  template <class Belongs>
  void emit_block(Level level, const Belongs& belongs) {
    const auto begin = static_cast<int>(launch_.program.code.size());
    for (const bool writes : {false, true}) {
      for (int i = 0; i < std::ssize(facts_); ++i) {
        if (kernel_.code[i].writes() == writes && belongs(i)) emit(i, level);
      }
    }
    const auto end = static_cast<int>(launch_.program.code.size());
    if (end > begin || level == Level::once) launch_.program.blocks.push_back({level, begin, end});
  }

  void emit_pass(int pass) {
    pass_ = pass;
    emit_block(Level::pass, [&](int i) { return members_[pass][i]; });
  }

  void emit(int i, Level level) {
    Instruction instruction = kernel_.code[i];
    Facts& facts = facts_[i];
    const bool is_kept = facts.scratch != absent;
    for (int& operand : instruction.operands) operand = operand == absent ? absent : facts_[operand].emitted;
    if (is_kept && facts.first_pass != pass_)
      instruction = {.opcode = Opcode::load, .dtype = instruction.dtype, .slot = facts.scratch};
    if (instruction.opcode == Opcode::constant) {
      const int slot = static_cast<int>(launch_.parameters.size());
      launch_.parameters.push_back(instruction.bits);
      instruction = {.opcode = Opcode::parameter, .dtype = instruction.dtype, .slot = slot};
    }
    facts.emitted = append(instruction, level);
    if (is_kept && facts.first_pass == pass_) {
      append({.opcode = Opcode::store,
              .dtype = instruction.dtype,
              .operands = {facts.emitted, absent, absent},
              .slot = facts.scratch},
             level);
    }
  }

  int append(Instruction instruction, Level level) {
    if (instruction.has_access()) instruction.slot = add_access(instruction);
    if (level != Level::once) {
      launch_.cost += instruction.cost() * (launch_.extents.product() / (level == Level::row ? launch_.columns() : 1));
    }
    launch_.program.code.push_back(instruction);
    return static_cast<int>(launch_.program.code.size()) - 1;
  }

  static Stride stride_of(std::int64_t stride) {
    if (stride == 0) return Stride::zero;
    return stride == 1 ? Stride::unit : Stride::other;
  }

  int add_access(const Instruction& instruction) {
    Access access = kernel_.accesses[instruction.slot];
    Stride stride = stride_of(access.strides.back());
    const int size = instruction.opcode == Opcode::iota ? 1 : size_of(instruction.dtype);
    if (access.strides.back() == 2 && size >= 4) stride = Stride::two;
    launch_.program.prefetches_pairs |= stride == Stride::two && options_.prefetches;
    access.offset *= size;
    for (std::int64_t& step : access.strides) step *= size;
    const auto aligned = [](std::int64_t bytes) { return bytes % line_bytes == 0; };
    if (instruction.opcode == Opcode::load && stride == Stride::unit && options_.prefetches &&
        !stays_in_cache(access) && !trails_another(kernel_.accesses[instruction.slot])) {
      stride = Stride::prefetched;
    }
    if (instruction.opcode == Opcode::store && stride == Stride::unit && access.buffer >= 0)
      stride = options_.dense_store(access.buffer);
    if (stride == Stride::streaming &&
        !(aligned(access.offset) && std::all_of(access.strides.begin(), access.strides.end() - 1, aligned))) {
      if (size >= 4 && rows_can_be_cut()) {
        launch_.unaligned_stream = static_cast<int>(launch_.accesses.size());
        launch_.tile_rows = 1;
      } else {
        stride = Stride::prefetched;
      }
    }
    return slot_for(access, stride);
  }

  int slot_for(Access access, Stride stride) {
    for (int slot = 0; slot < std::ssize(launch_.accesses); ++slot) {
      if (launch_.accesses[slot] == access && launch_.program.strides[slot] == stride) return slot;
    }
    launch_.accesses.push_back(access);
    launch_.program.strides.push_back(stride);
    return static_cast<int>(launch_.accesses.size()) - 1;
  }

  /// Each access of a pair gets a slot of its own, since another pass may take just one of them.
  void find_pairs(const Program::Block& block) {
    Program& program = launch_.program;
    for (int i = block.begin; i < block.end; ++i) {
      Instruction& x = program.code[i];
      if ((x.opcode != Opcode::load && x.opcode != Opcode::store) || program.strides[x.slot] != Stride::two) continue;
      Access next = launch_.accesses[x.slot];
      next.offset += size_of(x.dtype);
      const auto begin = program.code.begin() + (x.writes() ? i + 1 : block.begin);
      const auto end = program.code.begin() + (x.writes() ? std::min(i + 2, block.end) : block.end);
      const auto partner = std::find_if(begin, end, [&](const Instruction& y) {
        return y.opcode == x.opcode && y.dtype == x.dtype && program.strides[y.slot] == Stride::two &&
               launch_.accesses[y.slot] == next;
      });
      if (partner == end) continue;
      x.slot = slot_for(launch_.accesses[x.slot], Stride::first_of_pair);
      partner->slot = slot_for(next, Stride::second_of_pair);
    }
  }

  bool stays_in_cache(const Access& access) const {
    return access.buffer == Launch::row_scratch ||
           (launch_.tile_rows > 1 && access.strides[access.strides.size() - 2] == 0);
  }

  /// Whether another load goes the same way just in front of it, as in a stencil, and so has brought in its lines.
  bool trails_another(const Access& access) const {
    constexpr std::int64_t near = 8;
    const std::int64_t row = access.strides[access.strides.size() - 2];
    return std::ranges::any_of(kernel_.accesses, [&](const Access& other) {
      const std::int64_t lead = other.offset - access.offset;
      if (other.buffer != access.buffer || lead <= 0 || other.strides != access.strides) return false;
      return lead <= near || (std::abs(lead - row) <= near && row < elements_per_tile && launch_.rows() > near);
    });
  }

  /// Whether it is a map with one output, and rows that are long enough to pay for running them in parts.
  bool rows_can_be_cut() const {
    return launch_.transposed.empty() && launch_.tile_columns >= least_columns_to_cut && !takes_whole_rows() &&
           std::ranges::count_if(kernel_.code, &Instruction::writes) == 1;
  }

  bool takes_whole_rows() const { return kernel_.has(Opcode::reduce) || kernel_.has(Opcode::scan); }

  void choose_tiles() {
    const bool transposes = std::ranges::any_of(kernel_.accesses, [](const Access& access) {
      return access.buffer != Access::no_buffer && std::abs(access.strides.back()) >= transpose_tile &&
             access.strides[access.strides.size() - 2] == 1;
    });
    launch_.needs_tiles = transposes || kernel_.has(Opcode::accumulate);
    std::int64_t columns = transposes ? transpose_tile : elements_per_tile;
    // Longer runs are prefetched better, where there are chunks enough to share among threads.
    const bool has_chunks = launch_.extents.product() > launch_.rows() * launch_.columns();
    if (kernel_.has(Opcode::accumulate))
      columns = std::min(columns, tuning().accumulators_per_tile * (has_chunks ? 2 : 1));
    launch_.tile_columns = takes_whole_rows() ? launch_.columns() : std::min(columns, launch_.columns());
    const std::int64_t rows = std::clamp<std::int64_t>(elements_per_tile / launch_.tile_columns, 1, launch_.rows());
    launch_.tile_rows =
        kernel_.has(Opcode::accumulate) ? launch_.rows() : ceil_div(launch_.rows(), ceil_div(launch_.rows(), rows));
  }

  Kernel kernel_;
  const LaunchOptions& options_;
  std::vector<Facts> facts_;
  std::vector<std::vector<bool>> members_;  ///< For each pass, which instructions it holds.
  int pass_ = absent;
  Launch launch_;
};

}  // namespace

Launch make_launch(Kernel kernel, const LaunchOptions& options) {
  Launch launch = LaunchBuilder(std::move(kernel), options).build();
  if (debugging().verifies) verify_after("schedule", [&] { verify_program(launch); });
  return launch;
}

}  // namespace onefold
