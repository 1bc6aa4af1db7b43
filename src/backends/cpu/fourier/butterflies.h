#pragma once

#include <numbers>

#include "backends/cpu/fourier/kernels.h"
#include "backends/cpu/fourier/terms.h"

namespace onefold::fourier {

template <class Term>
class Butterflies {
 public:
  [[gnu::flatten]] static void run(const Pass& pass, std::byte* block, std::int64_t length) {
    auto* const terms = reinterpret_cast<Term*>(block);
    switch (pass.radix) {
      case 2: return of_radix<2>(pass, terms, length);
      case 3: return of_radix<3>(pass, terms, length);
      case 4: return of_radix<4>(pass, terms, length);
      case 5: return of_radix<5>(pass, terms, length);
      case 7: return of_radix<7>(pass, terms, length);
      case 8: return of_radix<8>(pass, terms, length);
      default: return of_radix<0>(pass, terms, length);
    }
  }

 private:
  using Real = typename Term::Real;

  /// `Radix` is 0 for any odd one.
  template <int Radix>
  static void of_radix(const Pass pass, Term* terms, std::int64_t length) {
    constexpr int others = Radix != 0 ? Radix - 1 : 0;
    const int radix = Radix != 0 ? Radix : pass.radix;
    const std::int64_t span = pass.span;
    for (Term* group = terms; group < terms + length; group += radix * span) {
      const auto* twiddles = reinterpret_cast<const Real*>(pass.twiddles);
      for (Term* at = group; at < group + span; ++at) {
        Term x[Radix != 0 ? Radix : largest_radix];
        x[0] = at[0];
        repeat<others>([&](int p) { x[p + 1] = at[(p + 1) * span]; }, radix - 1);
        if (twiddles != nullptr) {
          repeat<others>([&](int p) { x[p + 1] = x[p + 1] * Term::broadcast(twiddles + 2 * p); }, radix - 1);
          twiddles += 2 * (radix - 1);
        }
        if constexpr (Radix == 2) {
          at[0] = x[0] + x[1];
          at[span] = x[0] - x[1];
        } else if constexpr (Radix == 4) {
          of_four(x[0], x[1], x[2], x[3], at, span);
        } else if constexpr (Radix == 8) {
          of_eight(x, at, span);
        } else {
          of_odd<Radix / 2>(x, radix, reinterpret_cast<const Real*>(pass.roots), at, span);
        }
      }
    }
  }

  static void of_four(Term a, Term b, Term c, Term d, Term* to, std::int64_t span) {
    to[0] = (a + c) + (b + d);
    to[span] = (a - c).minus_i_times(b - d);
    to[2 * span] = (a + c) - (b + d);
    to[3 * span] = (a - c).plus_i_times(b - d);
  }

  static void of_eight(const Term* x, Term* to, std::int64_t span) {
    Term even[4], odd[4];
    of_four(x[0], x[2], x[4], x[6], even, 1);
    of_four(x[1], x[3], x[5], x[7], odd, 1);
    const auto root_of_half = Term::broadcast(static_cast<Real>(std::numbers::sqrt2 / 2));
    const Term first = odd[1].minus_i_times(odd[1]), third = odd[3].plus_i_times(odd[3]);
    to[0] = even[0] + odd[0];
    to[span] = even[1].plus_scaled(first, root_of_half);
    to[2 * span] = even[2].minus_i_times(odd[2]);
    to[3 * span] = even[3].plus_scaled(third, -root_of_half);
    to[4 * span] = even[0] - odd[0];
    to[5 * span] = even[1].plus_scaled(first, -root_of_half);
    to[6 * span] = even[2].plus_i_times(odd[2]);
    to[7 * span] = even[3].plus_scaled(third, root_of_half);
  }

  /// Terms p and radix - p meet the same cosine and opposite sines, and so do results q and radix - q.
  template <int Half>
  static void of_odd(Term* x, int radix, const Real* roots, Term* to, std::int64_t span) {
    const int half = radix / 2;
    Term total = x[0];
    const auto pair_up = [&](int p) {
      const Term a = x[p + 1], b = x[radix - 1 - p];
      x[p + 1] = a + b;
      x[radix - 1 - p] = a - b;
      total = total + x[p + 1];
    };
    repeat<Half>(pair_up, half);
    to[0] = total;
    const auto add_up = [&](int q) {
      Term cosines = x[0], sines{};
      const auto add = [&](int p) {
        const Term root = Term::broadcast(roots + 2 * (q * half + p));
        cosines = cosines.plus_scaled(x[p + 1], root.re);
        sines = sines.plus_scaled(x[radix - 1 - p], root.im);
      };
      repeat<Half>(add, half);
      to[(q + 1) * span] = cosines.minus_i_times(sines);
      to[(radix - 1 - q) * span] = cosines.plus_i_times(sines);
    };
    repeat<Half>(add_up, half);
  }
};

}  // namespace onefold::fourier
