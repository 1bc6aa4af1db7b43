#include "compiler/schedule/scheduler.h"

#include <map>

#include "compiler/ir/program.h"

namespace onefold {
namespace {

/// Row-major over the axes where `flags` has `wanted`, and 0 along the others.
Dims strides_over(const Dims& extents, const Dims& flags, std::int64_t wanted, std::int64_t unit = 1) {
  Dims strides = Dims::filled(extents.size(), 0);
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    if (flags[axis] != wanted) continue;
    strides[axis] = unit;
    unit *= extents[axis];
  }
  return strides;
}

Instruction write(Opcode opcode, const Instruction& value, int number) {
  const Reduction reduction = opcode == Opcode::accumulate ? value.reduction : Reduction::sum;
  return {.opcode = opcode, .dtype = value.dtype, .reduction = reduction, .operands = {number, absent, absent}};
}

class ReductionStager {
 public:
  ReductionStager(Scheduler& scheduler, const Kernel& kernel, int axis, std::int64_t chunk)
      : scheduler_(scheduler), kernel_(kernel), axis_(axis), chunk_(chunk), kept_(kept_size(kernel)) {
    chunks_ = ceil_div(kernel.extents[axis], chunk);
    partials_ = kernel.extents.product() / kept_ / kernel.extents[axis] * chunks_;
    for (const Instruction& instruction : kernel.code) facts_.push_back(facts_of(instruction));
  }

  void run() {
    int rounds = 0;
    bool stores_after_last = false;
    for (const Facts& facts : facts_) rounds = std::max(rounds, facts.phase);
    for (const Facts& facts : facts_) stores_after_last |= facts.is_full && facts.phase == rounds;
    for (int phase = 1; phase <= rounds; ++phase) {
      Stage stage = full_stage();
      if (phase == rounds && !stores_after_last) add_stores(stage, true);
      write_partials(stage, phase);
      combine(phase, phase == rounds);
    }
    if (!stores_after_last) return;
    Stage stage = full_stage();
    add_stores(stage, true);
    stage.kernel.reduced = Dims::filled(kernel_.extents.size(), 0);
    scheduler_.add(std::move(stage.kernel));
  }

 private:
  struct Facts {
    bool is_full = false;  ///< It varies along the reduced axes.
    int phase = 0;
    std::optional<std::int64_t> saved;  ///< Where the workspace holds it, once it is final.
    std::int64_t partials = 0;          ///< Where a reduction's partial results are.
  };

  struct Stage {
    Kernel kernel;
    bool combines = false;  ///< Its axes are the partial results and then the kept axes.
    std::map<int, int> copies;
  };

  Facts facts_of(const Instruction& instruction) const {
    Facts facts;
    for (const int operand : instruction.used()) {
      facts.is_full |= facts_[operand].is_full;
      facts.phase = std::max(facts.phase, facts_[operand].phase);
    }
    if (instruction.has_access()) {
      const Dims& strides = kernel_.accesses[instruction.slot].strides;
      for (int axis = 0; axis < strides.size(); ++axis)
        facts.is_full |= kernel_.reduced[axis] != 0 && strides[axis] != 0;
    }
    if (instruction.opcode == Opcode::reduce) return {.phase = facts.phase + 1};
    return facts;
  }

  Stage full_stage() const { return {{kernel_.extents, kernel_.reduced, {}, {}, kernel_.checks}}; }

  Dims kept_only(const Dims& dims, std::int64_t first) const {
    Dims result{first};
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (kernel_.reduced[axis] == 0) result.push_back(dims[axis]);
    }
    return result;
  }

  int add_to(Stage& stage, const Instruction& instruction, Access access, std::int64_t partial_stride = 0) const {
    if (stage.combines) access.strides = kept_only(access.strides, partial_stride);
    return stage.kernel.add(instruction, access);
  }

  Access in_workspace(std::int64_t offset) const {
    return {Launch::workspace, offset, strides_over(kernel_.extents, kernel_.reduced, 0)};
  }

  int copy(Stage& stage, int number) const {
    if (const auto known = stage.copies.find(number); known != stage.copies.end()) return known->second;
    Instruction instruction = kernel_.code[number];
    const Instruction load{.opcode = Opcode::load, .dtype = instruction.dtype};
    const Facts& facts = facts_[number];
    int copied = absent;
    if (facts.saved) {
      copied = add_to(stage, load, in_workspace(*facts.saved));
    } else if (instruction.opcode == Opcode::reduce) {
      copied = instruction.operands[0] = add_to(stage, load, in_workspace(facts.partials), kept_);
      if (partials_ > 1) copied = stage.kernel.add(instruction);
    } else {
      for (int& operand : instruction.operands) operand = operand == absent ? absent : copy(stage, operand);
      copied = instruction.has_access() ? add_to(stage, instruction, kernel_.accesses[instruction.slot])
                                        : stage.kernel.add(instruction);
    }
    return stage.copies[number] = copied;
  }

  void add_stores(Stage& stage, bool full) const {
    for (int i = 0; i < std::ssize(facts_); ++i) {
      if (kernel_.code[i].writes() && facts_[i].is_full == full) copy(stage, i);
    }
  }

  void write_partials(Stage& stage, int phase) {
    const bool by_column = axis_ != kernel_.extents.size() - 1;
    Dims counts = kernel_.extents;
    counts[axis_] = chunks_;
    const Dims partial_strides = strides_over(counts, kernel_.reduced, 1, kept_);
    Kernel identities{{partials_ * kept_}, {0}};
    std::vector<std::pair<Instruction, Access>> partial_writes;
    for (int i = 0; i < std::ssize(facts_); ++i) {
      Instruction reduce = kernel_.code[i];
      if (reduce.opcode != Opcode::reduce || facts_[i].phase != phase) continue;
      facts_[i].partials = scheduler_.reserve(partials_ * kept_, reduce.dtype);
      Access access = in_workspace(facts_[i].partials);
      for (int axis = 0; axis < counts.size(); ++axis)
        access.strides[axis] += axis == axis_ ? 0 : partial_strides[axis];
      reduce.operands[0] = copy(stage, reduce.operands[0]);
      const Instruction partial = by_column ? write(Opcode::accumulate, reduce, reduce.operands[0])
                                            : write(Opcode::store, reduce, stage.kernel.add(reduce));
      partial_writes.emplace_back(partial, access);
      const int identity = identities.add({.dtype = reduce.dtype, .bits = identity_of(reduce.reduction, reduce.dtype)});
      identities.add(write(Opcode::store, reduce, identity), {Launch::workspace, facts_[i].partials, {1}});
    }
    if (by_column) scheduler_.launch(std::move(identities));

    const std::int64_t whole = kernel_.extents[axis_] / chunk_;
    const auto launch_chunks = [&](std::int64_t first, std::int64_t count, std::int64_t length) {
      if (count == 0 || length == 0) return;
      Kernel chunks = stage.kernel;
      for (Access& access : chunks.accesses) access.offset += first * chunk_ * access.strides[axis_];
      chunks.extents[axis_] = count * length;
      if (count > 1) chunks.split_axis(axis_, length);
      for (auto [partial, access] : partial_writes) {
        access.offset += first * partial_strides[axis_];
        if (count > 1) access.strides.insert(axis_, partial_strides[axis_]);
        chunks.add(partial, access);
      }
      scheduler_.launch(std::move(chunks));
    };
    launch_chunks(0, whole, chunk_);
    launch_chunks(whole, 1, kernel_.extents[axis_] % chunk_);
  }

  void combine(int phase, bool is_last) {
    Stage stage{{kept_only(kernel_.extents, partials_),
                 kept_only(kernel_.reduced, partials_ > 1 ? 1 : 0),
                 {},
                 {},
                 kernel_.checks},
                true};
    if (is_last) add_stores(stage, false);
    std::map<int, std::int64_t> saved;
    for (int user = 0; user < std::ssize(facts_); ++user) {
      const Instruction& instruction = kernel_.code[user];
      const bool comes_later = facts_[user].is_full || facts_[user].phase > phase || (instruction.writes() && !is_last);
      for (const int value : instruction.used()) {
        if (!comes_later || facts_[value].is_full || facts_[value].phase != phase || saved.contains(value)) continue;
        saved[value] = scheduler_.reserve(kept_, kernel_.code[value].dtype);
        add_to(stage, write(Opcode::store, kernel_.code[value], copy(stage, value)), in_workspace(saved[value]));
      }
    }
    for (const auto& [value, offset] : saved) facts_[value].saved = offset;
    scheduler_.add(std::move(stage.kernel));
  }

  Scheduler& scheduler_;
  const Kernel& kernel_;
  int axis_;
  std::int64_t chunk_;
  std::int64_t kept_;
  std::int64_t chunks_ = 0;
  std::int64_t partials_ = 0;  ///< For each kept element.
  std::vector<Facts> facts_;
};

}  // namespace

std::int64_t Scheduler::reserve(std::int64_t count, DType dtype) {
  const std::int64_t offset = workspace_bytes_;
  workspace_bytes_ += round_up(count * size_of(dtype), Allocation::alignment);
  return offset / size_of(dtype);
}

void Scheduler::add_in_stages(const Kernel& kernel, int axis, std::int64_t chunk) {
  ReductionStager(*this, kernel, axis, chunk).run();
}

void coalesce(Kernel& kernel) {
  const auto is_reduction = [](const Instruction& x) { return x.opcode == Opcode::reduce || x.opcode == Opcode::scan; };
  if (std::ranges::none_of(kernel.code, is_reduction)) kernel.reduced = Dims::filled(kernel.extents.size(), 0);
  for (int axis = kernel.extents.size() - 1; axis >= 0; --axis) {
    if (kernel.extents[axis] == 1) kernel.erase_axis(axis);
  }
  for (int outer = kernel.extents.size() - 1; outer >= 0; --outer) {
    for (int inner = 0; inner < kernel.extents.size(); ++inner) {
      const auto continues = [&](const Access& x) {
        return x.strides[outer] == x.strides[inner] * kernel.extents[inner];
      };
      if (inner == outer || kernel.reduced[inner] != kernel.reduced[outer]) continue;
      if (!std::ranges::all_of(kernel.accesses, continues)) continue;
      kernel.extents[inner] *= kernel.extents[outer];
      kernel.erase_axis(outer);
      break;
    }
  }
}

void move_to_end(Kernel& kernel, int axis) {
  const auto rotate = [&](Dims& dims) { std::rotate(dims.begin() + axis, dims.begin() + axis + 1, dims.end()); };
  rotate(kernel.extents);
  rotate(kernel.reduced);
  for (Access& access : kernel.accesses) rotate(access.strides);
}

std::int64_t kept_size(const Kernel& kernel) {
  std::int64_t size = 1;
  for (int axis = 0; axis < kernel.extents.size(); ++axis) size *= kernel.reduced[axis] != 0 ? 1 : kernel.extents[axis];
  return size;
}

}  // namespace onefold
