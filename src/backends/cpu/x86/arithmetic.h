#pragma once

#include <map>

#include "backends/cpu/x86/machine.h"

namespace onefold::x86 {

/// The elements in hand, in order. A 64-bit dtype takes twice the registers. Narrower dtypes than 32 bits are
/// zero-extended to that, and a bool is all ones or all zeros. A value that is the same throughout has one register.
struct Lanes {
  using Registers = SmallVector<Vreg, 8>;

  Registers registers;
  Registers wide_mask;  ///< The same bools in 64-bit lanes, if they came from such.

  Vreg operator[](int i) const {
    return registers[std::cmp_less(i, registers.size()) ? i : i % static_cast<int>(registers.size())];
  }
};

/// Bytes per lane.
constexpr int lane_size(DType dtype) { return size_of(dtype) == 8 ? 8 : 4; }

/// How many elements are in hand: `groups` vectors of 32-bit lanes, or with 0 a single element in every lane.
struct Width {
  int groups = 0;

  int registers(DType dtype) const { return groups == 0 ? 1 : groups * lane_size(dtype) / 4; }
  /// Whether the elements, as they lie in memory, are a whole number of vectors.
  bool fills_vectors_of(DType dtype) const { return groups > 0 && groups * size_of(dtype) % 4 == 0; }

  template <class Make>
  Lanes each(DType dtype, const Make& make) const {
    Lanes result;
    for (int i = 0; i < registers(dtype); ++i) result.registers.push_back(make(i));
    return result;
  }
};

/// Whether `Arithmetic` has instructions for a primitive. `operand` is the dtype of the last operand.
bool is_native(Primitive primitive, DType operand);
bool is_native_floating(Primitive primitive, DType dtype);

/// Selects the instructions for elementwise primitives.
class Arithmetic {
 public:
  explicit Arithmetic(Machine& machine) : m_(machine) {}

  Lanes compute(Primitive primitive, DType operand, DType result, std::span<const Lanes> operands, Width width);

  Vreg number(double value, DType dtype) { return m_.constant(bits_of(value, dtype), lane_size(dtype)); }
  /// Any native primitive of one or two operands whose result has their dtype.
  Vreg apply(Primitive primitive, DType dtype, Vreg a, Vreg b = absent);
  Vreg multiply_add(DType dtype, Vreg a, Vreg b, Vreg c, bool negate_product = false, bool negate_addend = false);
  /// min or max of floats, in one instruction since `bound` is not NaN.
  Vreg clamp(Primitive primitive, DType dtype, Vreg x, Vreg bound);
  Vreg shift(Primitive primitive, Vreg x, int count);
  /// The mask has lanes as wide as the values'.
  Vreg select(Vreg mask, Vreg then, Vreg otherwise);
  Vreg compare(Primitive primitive, DType dtype, Vreg a, Vreg b);
  Vreg is_nonzero(DType dtype, Vreg x);
  Vreg invert(Vreg x);
  /// Joins all lanes by `primitive`, and leaves the result in each.
  Vreg across_lanes(Primitive primitive, DType dtype, Vreg x);
  /// Bools in lanes as wide as `dtype`'s.
  Lanes mask_for(DType dtype, const Lanes& bools, Width width);
  /// A float32 whose upper half is the nearest bfloat16.
  Vreg round_to_upper_half(Vreg x);
  /// Sign-extends each 32-bit lane.
  Lanes widen(const Lanes& x, Width width);

 private:
  struct Comparison {
    int predicate;
    DType dtype;
    Vreg a, b;
  };

  template <class Mnemonic>
  Lanes spread_halves(Mnemonic mnemonic, const Lanes& x, Width width);

  Vreg apply_floating(Primitive primitive, DType dtype, Vreg a, Vreg b);
  Vreg apply_integer(Primitive primitive, DType dtype, Vreg a, Vreg b);
  Vreg compare_floats(int predicate, DType dtype, Vreg a, Vreg b);
  /// These three need AVX-512, which compares into a mask register.
  Vreg lanes_where(const Comparison& comparison);
  void compare_into(const Xbyak::Opmask& mask, const Comparison& comparison, const Assigned& r);
  Vreg extreme_or_nan(Primitive primitive, DType dtype, Vreg a, Vreg b);
  /// The bits of `then` where the mask has ones, and elsewhere those of `otherwise`. It needs AVX-512.
  Vreg select_bits(Vreg mask, Vreg then, Vreg otherwise);
  Vreg shift_right_64(Vreg x, Vreg count);
  Vreg multiply_64(Vreg a, Vreg b);
  Vreg apply_short(Primitive primitive, DType dtype, Vreg a, Vreg b);
  /// A narrow integer as an int32.
  Vreg extended(DType dtype, Vreg x);
  Vreg integer_64_to_float64(DType from, Vreg x);
  /// A 64-bit integer that float64 holds exactly, and that rounds to the same float32.
  Vreg with_53_bits(DType dtype, Vreg x);
  /// Clears low bits of 64, and sets the next if any was set. A later rounding then acts as if it were the only one.
  Vreg rounded_to_odd(Vreg x, int dropped_bits);
  Lanes wide_to_half(const Lanes& x, DType from, DType to, Width width);
  /// Of a float64.
  Vreg truncated(Vreg x);
  /// `x` is not NaN.
  Vreg float64_to_integer_64(DType to, Vreg x);
  Lanes float_to_integer(const Lanes& x, DType from, DType to, Width width);
  /// The low 32 bits of each 64-bit lane.
  Lanes narrow(const Lanes& x, Width width);
  Lanes float32_to_float64(const Lanes& x, Width width);
  Lanes float64_to_float32(const Lanes& x, Width width);
  Lanes cast(const Lanes& x, DType from, DType to, Width width);

  Machine& m_;
  std::map<Vreg, Comparison> comparisons_;  ///< What gave each result of `lanes_where`.
  int halves_ = absent;                     ///< A vector's place in the frame.
};

}  // namespace onefold::x86
