#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include "graph/blame.h"
#include "graph/dag.h"

namespace onefold {

/// The position of `item`, which is appended if it is new.
template <class T>
int find_or_append(std::vector<T>& items, const T& item) {
  const auto position = static_cast<int>(std::find(items.begin(), items.end(), item) - items.begin());
  if (position == std::ssize(items)) items.push_back(item);
  return position;
}

/// A place for each point of a domain: element `offset + dot(point, strides)` of a buffer.
struct Access {
  int buffer = no_buffer;
  std::int64_t offset = 0;
  Dims strides;

  static constexpr int no_buffer = -1;  ///< The place itself is wanted, as an index.

  friend bool operator==(const Access&, const Access&) = default;
};

enum class Opcode : std::uint8_t {
  constant,    ///< `bits`.
  parameter,   ///< Number `slot` of a launch's host numbers.
  iota,        ///< The place that access `slot` gives.
  load,        ///< The element at access `slot`.
  gather,      ///< The element that lies operand 0 further on than access `slot`.
  compute,     ///< An elementwise `primitive`. A `require` gives 0 where it fails, and reports check number `slot`.
  reduce,      ///< Operand 0, joined by `reduction` over the reduced axes.
  scan,        ///< Operand 0, joined by `reduction` with those before it on the reduced axis.
  store,       ///< Writes operand 0 to access `slot`.
  accumulate,  ///< Joins operand 0 by `reduction` into access `slot`.
};

/// The kernel IR, in which each instruction is one value. It holds no size.
struct Instruction {
  Opcode opcode = Opcode::constant;
  DType dtype = DType::float32;
  Primitive primitive = Primitive::constant;
  Reduction reduction = Reduction::sum;
  std::array<int, 3> operands{absent, absent, absent};
  int slot = absent;
  bool decays = false;  ///< Of an `exp`: its operand is never positive.
  Bits bits = 0;

  bool writes() const { return opcode == Opcode::store || opcode == Opcode::accumulate; }
  bool reads() const { return opcode == Opcode::load || opcode == Opcode::gather; }
  bool has_access() const { return reads() || writes() || opcode == Opcode::iota; }
  bool is(Primitive which) const { return opcode == Opcode::compute && primitive == which; }
  std::span<const int> used() const { return {operands.begin(), std::ranges::find(operands, absent)}; }
  int cost() const;
  /// With each operand i replaced by `numbers[i]`.
  Instruction renumbered(std::span<const int> numbers) const;

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

inline Instruction load_of(DType dtype) { return {.opcode = Opcode::load, .dtype = dtype}; }

inline Instruction store_of(DType dtype, int value) {
  return {.opcode = Opcode::store, .dtype = dtype, .operands = {value, absent, absent}};
}

/// Whether a scan carries along what its running sum has lost to rounding, so that a long row does not drift. One of
/// widened terms has digits to spare.
bool is_compensated(const Instruction& scan, std::span<const Instruction> code);

/// What to say when a `require` fails.
struct Check {
  Requirement requirement;
  std::int64_t bound;
  DType dtype;
  Blame blamed;

  Error error_for(Bits value) const;
  [[noreturn]] void report(Bits value) const;

  friend bool operator==(const Check&, const Check&) = default;
};

/// Fused work over one domain. It says what to compute, and leaves the order of the loops open.
///
/// A store that does not vary along the reduced axes is made once for them. A back end must read an element before it
/// stores to it, if the two accesses have the same offset and strides and vary along every axis.
struct Kernel {
  Dims extents;
  Dims reduced;  ///< For each axis, 1 if the reductions run over it.
  std::vector<Instruction> code;
  std::vector<Access> accesses;
  std::vector<Check> checks;

  bool reduces() const { return reduced.contains(1); }

  /// Whether it should grow no further: more would cost registers, streams and compile time.
  bool is_full() const { return code.size() >= 256 || accesses.size() >= 40; }
  bool has(Opcode opcode) const { return std::ranges::find(code, opcode, &Instruction::opcode) != code.end(); }
  /// A kernel that scans has one reduced axis, and no reduction. No scan depends on another.
  bool has_sound_scans() const;
  bool writes_to(int buffer) const;
  /// The value that it stores through just this access, or `absent`.
  int stored_at(const Access& access) const;

  /// Appends the instruction unless an equal one is there. Returns its number.
  int add(const Instruction& instruction);
  int add(Instruction instruction, const Access& access);

  /// Makes two axes of one, the inner of which has `inner_extent`.
  void split_axis(int axis, std::int64_t inner_extent);
  void erase_axis(int axis);

  /// Without the writes that `keep` refuses, and without what only they used.
  Kernel pruned(const std::function<bool(const Access&)>& keep) const;
};

using BufferNamer = std::function<std::string(int)>;

/// Its instructions, one to a line.
std::string listing(const Kernel& kernel, const BufferNamer& name);

/// One line of a listing, given how to name an access or a parameter.
std::string describe(const Instruction& instruction, int number, const std::string& slot_text);

}  // namespace onefold
