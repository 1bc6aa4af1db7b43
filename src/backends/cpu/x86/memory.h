#pragma once

#include "backends/cpu/jit/prefetching.h"
#include "backends/cpu/jit/unrolling.h"
#include "backends/cpu/x86/arithmetic.h"

namespace onefold::x86 {

/// Which elements of a row are in hand.
struct Extent {
  Width width;
  bool is_tail = false;  ///< One group, of which only the first few elements exist.
};

/// Emits what it needs into rax, and gives the address of the first element in hand.
using Locator = std::function<Xbyak::RegExp()>;

/// Moves values between registers and memory. It never touches a byte before or after the elements in hand.
/// Its code may overwrite rax, rcx and rdx.
class Memory {
 public:
  static constexpr int most_groups = 2 * jit::usual_unroll_factor;

  Memory(Machine& machine, Arithmetic& arithmetic);

  /// Before a tail's steps: `count` holds how many elements it has.
  void prepare_tail(const Xbyak::Reg64& count);
  /// Of lanes as wide as `dtype`'s.
  Lanes tail_mask(DType dtype);

  Lanes load(const Locator& where, DType dtype, Extent extent);
  /// Asks for the elements that lie `distance` bytes on from those in hand, which are `step` bytes apart.
  void prefetch(const Locator& where, const Xbyak::Address& distance, int step, Width width, jit::Prefetch::Kind kind);
  /// Loads the floats that are half as wide as `dtype`, and converts them.
  Lanes load_widened(const Locator& where, DType dtype, Width width);
  /// Rounds an even number of registers of float32 to a half type, and stores them.
  void store_narrowed(const Locator& where, const Lanes& value, DType dtype, Width width, bool streaming);
  void store(const Locator& where, const Lanes& value, DType dtype, Extent extent, bool streaming = false);

  /// The elements are `stride` bytes apart, or 0 without one, and each a further `shifts` elements on if that is given.
  Lanes load_strided(const Locator& where, const std::optional<Xbyak::Address>& stride, const Lanes* shifts,
                     DType dtype, Extent extent);
  void store_strided(const Locator& where, const Xbyak::Address& stride, const Lanes& value, DType dtype,
                     Extent extent);
  /// Every second element, of 4 or 8 bytes. What lies between them may be read, but is never written. A tail needs
  /// AVX-512, and so does the store.
  Lanes load_alternate(const Locator& where, DType dtype, Extent extent);
  void store_alternate(const Locator& where, const Lanes& value, DType dtype, Extent extent);
  /// The same where the elements in between are in use too, so that whole vectors can be moved.
  std::array<Lanes, 2> load_pairs(const Locator& where, bool from_second, DType dtype, Width width);
  void store_pairs(const Locator& where, const Lanes& firsts, const Lanes& seconds, DType dtype, Width width);
  /// The addresses themselves, as integers.
  Lanes iota(const Locator& where, const Xbyak::Address& stride, Stride kind, DType dtype, Extent extent);

  /// Calls a function on copies of the operands. It may overwrite every register that a C function may.
  Lanes call(TileFunction function, std::span<const Lanes> operands, std::span<const DType> dtypes, DType result,
             Extent extent);
  /// The same, but only if a lane of `wanted` is true, and it keeps every register. Otherwise the result is undefined.
  Lanes call_if_any(const Lanes& wanted, TileFunction function, std::span<const Lanes> operands,
                    std::span<const DType> dtypes, DType result, Extent extent);
  /// Unless the `Fault` has happened, notes in it the first element of `value` whose lane of `holds` is false.
  void note_first_failure(const Locator& fault, const Lanes& value, const Lanes& holds, DType dtype, Extent extent);

 private:
  void stage_operands(std::span<const Lanes> operands, std::span<const DType> dtypes, Width width);
  /// Sets the argument registers, and rax to the function.
  void prepare_call(TileFunction function, Extent extent);
  Locator staging(int which) const;
  void load_element(const Xbyak::Reg64& to, const Xbyak::RegExp& address, int size);
  void store_element(const Xbyak::RegExp& address, const Xbyak::Reg64& from, int size);
  /// What `fill` leaves in rax, in every lane.
  Vreg broadcast(const std::function<void()>& fill, int size);
  /// Sets k1 and k2 to the lanes of the two vectors that hold the alternate elements of register `index`.
  void mask_alternate(int size, int index, bool is_tail);
  Vreg load_register(const Locator& where, int size, int index, bool is_tail);
  void store_register(const Locator& where, Vreg value, int size, int index, bool is_tail, bool streaming);
  /// Whole vectors of elements of 1 or 2 bytes.
  void store_packed(const Locator& where, const Lanes& value, DType dtype, Width width, bool streaming);
  /// Word `source(i)` of `low` and `high` together, in each word i. It needs AVX-512.
  Vreg permuted(Vreg low, Vreg high, const std::function<int(int)>& source);
  /// Register `index` of a `load_strided` of whole vectors, with elements of 4 or 8 bytes.
  Vreg assemble_register(const Locator& where, const std::optional<Xbyak::Address>& stride, bool shifted, int size,
                         int index);
  /// Emits `body(staged)` for each element in hand, with rax at its address. `staged(which, size)` is its place in a
  /// staging area. Without a stride the elements are `step` bytes apart.
  void for_each_element(const Locator& where, const std::optional<Xbyak::Address>& stride, int step, Extent extent,
                        const std::function<void(const std::function<Xbyak::RegExp(int, int)>&)>& body);
  void copy_to_staging(const Locator& where, const std::optional<Xbyak::Address>& stride, bool shifted, int size,
                       Extent extent);
  void copy_from_staging(const Locator& where, const std::optional<Xbyak::Address>& stride, int size, Extent extent);

  Machine& m_;
  Arithmetic& arithmetic_;
  int staging_bytes_;
  int staging_;
  int tail_count_;
  Lanes narrow_mask_;
  Lanes wide_mask_;
};

}  // namespace onefold::x86
