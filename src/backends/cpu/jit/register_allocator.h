#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "graph/dag.h"

namespace onefold::jit {

/// A virtual register: one vector's worth of a value.
using Vreg = int;

/// Where a virtual register is.
struct Place {
  int frame = absent;  ///< Offsets in bytes: in the stack frame, and in the pool of constants.
  int pool = absent;
  int pinned = absent;  ///< A register that it keeps from block to block.
  // These are `absent` between blocks.
  int assigned = absent;  ///< The register that has it now.
  int next_use = absent;  ///< A step of the block.

  bool is_in_memory() const { return frame != absent || pool != absent; }
};

/// One step of a basic block, on virtual registers. `emit` writes its instructions, once it has real ones.
template <class Emit>
struct Operation {
  enum class Kind : std::uint8_t { pure, effect, call, assign };
  Kind kind;
  std::uint8_t source_count;
  Vreg result;
  std::array<Vreg, 3> sources;
  unsigned from_memory;  ///< A bit for each operand that may stay in memory.
  Emit emit;

  std::span<const Vreg> operands() const { return {sources.data(), source_count}; }
};

/// Gives registers to one basic block while it emits it. It makes one scan, and evicts the value whose next use is
/// furthest away.
///
/// `Target` stands for the instruction set. It has `vector(index)` and `index_of(vector)`, `address_of(place)`,
/// `reserve_spill_slot()`, `move(to, from)` among vectors and addresses, and the type `Assigned`, in which an operation
/// is told its registers.
template <class Target, class Emit>
class RegisterAllocator {
  using Assigned = typename Target::Assigned;
  using Step = Operation<Emit>;
  using Kind = typename Step::Kind;

 public:
  /// `usable` has a bit for each register that it may give out.
  RegisterAllocator(Target target, std::vector<Place>& places, const std::vector<Step>& block, unsigned usable)
      : target_(target), places_(places), block_(block), later_use_(block.size()), usable_(usable), free_(usable) {
    occupant_.fill(absent);
    for (int i = static_cast<int>(block.size()) - 1; i >= 0; --i) {
      const std::span<const Vreg> operands = block[i].operands();
      for (std::size_t k = 0; k < operands.size(); ++k) later_use_[i][k] = places_[operands[k]].next_use;
      for (const Vreg operand : operands) places_[operand].next_use = i;
    }
  }

  void emit() {
    for (std::size_t i = 0; i < block_.size(); ++i) {
      const Step& step = block_[i];
      for (int index = 0; step.kind == Kind::call && index < std::ssize(occupant_); ++index) evict(index);
      Assigned assigned = fetch_operands(i);
      if (step.kind == Kind::assign) {
        store(step.result, assigned.reg[0]);
        continue;
      }
      if (const int target = pinned_target(i); target != absent) {
        assigned.result = target_.vector(target);
        places_[step.result].next_use = absent;
        ++i;
      } else if (step.result != absent) {
        assigned.result = target_.vector(result_register(step, assigned));
      }
      step.emit(assigned);
    }
    for (const Vreg left : occupant_) {
      if (left != absent) release(left);
    }
  }

 private:
  int register_of(Vreg value) const {
    const Place& place = places_[value];
    return place.pinned != absent ? place.pinned : place.assigned;
  }

  int occupy(int index, Vreg value) {
    occupant_[index] = value;
    free_ &= ~(1U << index);
    return places_[value].assigned = index;
  }

  void release(Vreg value) {
    const int index = std::exchange(places_[value].assigned, absent);
    if (index == absent) return;
    occupant_[index] = absent;
    free_ |= 1U << index;
  }

  void evict(int index) {
    if (occupant_[index] == absent) return;
    Place& place = places_[occupant_[index]];
    release(occupant_[index]);
    if (place.is_in_memory()) return;
    place.frame = target_.reserve_spill_slot();
    target_.move(target_.address_of(place), target_.vector(index));
  }

  int take_register(Vreg value, std::span<const Vreg> in_use) {
    if (free_ != 0) return occupy(std::countr_zero(free_), value);
    int best = absent;
    int furthest = std::numeric_limits<int>::min();
    for (unsigned left = usable_; left != 0; left &= left - 1) {
      const int index = std::countr_zero(left);
      const int next_use = places_[occupant_[index]].next_use;
      if (next_use <= furthest || std::ranges::find(in_use, occupant_[index]) != in_use.end()) continue;
      best = index;
      furthest = next_use;
    }
    evict(best);
    return occupy(best, value);
  }

  /// It also frees the registers of operands that are used for the last time.
  Assigned fetch_operands(std::size_t i) {
    const Step& step = block_[i];
    Assigned assigned;
    for (int k = static_cast<int>(step.operands().size()) - 1; k >= 0; --k) {
      const Vreg value = step.operands()[k];
      int index = register_of(value);
      if (index == absent && assigned.in_memory == absent && (step.from_memory >> k & 1) != 0) {
        assigned.in_memory = k;
        assigned.address.emplace(target_.address_of(places_[value]));
        continue;
      }
      if (index == absent) {
        index = take_register(value, step.operands());
        target_.move(target_.vector(index), target_.address_of(places_[value]));
      }
      assigned.reg[k] = target_.vector(index);
    }
    for (int k = 0; k < std::ssize(step.operands()); ++k) {
      const Vreg value = step.operands()[k];
      places_[value].next_use = later_use_[i][k];
      if (later_use_[i][k] == absent) release(value);
    }
    return assigned;
  }

  /// An operand's register if one came free, which spares a multiply-add its move.
  int result_register(const Step& step, const Assigned& assigned) {
    for (int k = 0; k < std::ssize(step.operands()); ++k) {
      const int index = Target::index_of(assigned.reg[k]);
      if (k != assigned.in_memory && (free_ >> index & 1) != 0) return occupy(index, step.result);
    }
    return take_register(step.result, step.operands());
  }

  /// The register of a pinned variable, if all that becomes of step i's result is to be assigned to it next.
  int pinned_target(std::size_t i) const {
    const Vreg result = block_[i].result;
    if (result == absent || i + 1 == block_.size() || block_[i + 1].kind != Kind::assign) return absent;
    return block_[i + 1].operands()[0] == result && later_use_[i + 1][0] == absent
               ? places_[block_[i + 1].result].pinned
               : absent;
  }

  void store(Vreg variable, const auto& value) {
    const Place& place = places_[variable];
    if (place.pinned != absent) return target_.move(target_.vector(place.pinned), value);
    target_.move(target_.address_of(place), value);
    release(variable);
  }

  Target target_;
  std::vector<Place>& places_;
  const std::vector<Step>& block_;
  std::vector<std::array<int, 3>> later_use_;  ///< For each operand of each step, the next step after it to use that.
  std::array<Vreg, 32> occupant_{};
  unsigned usable_;
  unsigned free_;
};

}  // namespace onefold::jit
