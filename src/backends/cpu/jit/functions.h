#pragma once

#include <limits>
#include <numbers>

#include "backends/cpu/jit/terms.h"

// The transcendental functions of float32 and float64, as arithmetic. Unless a comment says otherwise, a polynomial is
// a near-minimax fit of the relative error on the stated interval.
namespace onefold::jit::terms {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// A sum of two floats, which holds more digits than one.
struct Pair {
  Term high, low;
};

/// A constant in two parts.
struct Constant {
  double high, low;
};

inline Constant ln2(Term like) {
  return is_wide(like) ? Constant{std::numbers::ln2, 2.3190468138462996e-17} : Constant{0.6931472F, -1.9046542e-09F};
}

/// With a high part so short that its product with any exponent is exact.
inline Constant short_ln2(Term like) {
  return is_wide(like) ? Constant{0x1.62e42fefa38p-1, 5.497923018708371e-14} : Constant{0x1.62e4p-1, 1.4286068e-06F};
}

// exponentials.cpp
Term exponential(Term x);
/// The same bits, for an x that is never positive.
Term decay(Term x);
Term exponential_less_one(Term x);
/// 2^x in float32 and e^x in float64. The low part is tiny in float32, and under 1 in float64.
Term exponential_of_pair(Pair x);
Term hyperbolic_tangent(Term x);
Term error_function(Term x);
Term complementary_error_function(Term x);

// logarithms.cpp
Term logarithm(Term x);
Term logarithm_of_one_plus(Term x);
Term power(Term x, Term y);

// angles.cpp
Term sine_or_cosine(Primitive primitive, Term x);
Term angle_of(Term y, Term x);

}  // namespace onefold::jit::terms
