#pragma once

#include <map>

#include "backends/cpu/x86/memory.h"

namespace onefold::x86 {

/// 1 or 2 if the pass can work in lanes of that many bytes, and otherwise 0. Its values must all be that wide or bool,
/// but for what it sums, and its accesses dense.
int packed_lane_size(const Program& program, const Program::Block& pass);

/// The loop bodies of a pass over narrow elements, in lanes as narrow.
class PackedPass {
 public:
  static constexpr int most_vectors = 4;

  /// `outer` has the values of earlier blocks. It adds the steps that pack those it needs.
  PackedPass(Machine& machine, Arithmetic& arithmetic, const Program& program, const Program::Block& pass,
             std::span<const Lanes> outer, std::function<Locator(int)> locate, bool streams);

  std::vector<Vreg> accumulators() const;
  /// Sets the accumulators to their identities.
  void start();
  Machine::BasicBlock body(int vectors);
  /// The last body, for less than a vector. It needs AVX-512; otherwise the usual 32-bit lanes finish the row.
  Machine::BasicBlock tail(const std::function<void()>& count_to_rcx);
  /// For each reduction: one register of partial results, in the usual lanes.
  std::map<int, Vreg> finish();

 private:
  Vreg splat(Bits bits);
  Vreg identity(const Instruction& reduce);
  Vreg load(int i, int vector);
  void store(int i, int vector, Vreg value);
  Vreg compute(const Instruction& x);
  Vreg apply(Primitive primitive, DType dtype, Vreg a, Vreg b);
  Vreg multiply_bytes(Vreg a, Vreg b);
  Vreg compare(int predicate, DType dtype, Vreg a, Vreg b);
  Vreg join(const Instruction& reduce, Vreg partial);

  Machine& m_;
  Arithmetic& arithmetic_;
  const Program& program_;
  Program::Block pass_;
  std::function<Locator(int)> locate_;
  bool streams_;
  bool has_bytes_;        ///< Otherwise the lanes have two.
  bool is_tail_ = false;  ///< k3 then has the lanes that exist.
  std::vector<Vreg> values_;
  std::map<int, std::array<Vreg, most_vectors>> partials_;
};

}  // namespace onefold::x86
