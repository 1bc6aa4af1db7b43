#pragma once

#include "backends/cpu/fourier/butterflies.h"
#include "backends/cpu/fourier/moves.h"

namespace onefold::fourier {

template <class Term>
class KernelLoops {
 public:
  static constexpr Kernels all() {
    return {Term::lanes, sizeof(Real), Moves<Term>::load, Moves<Term>::store, Butterflies<Term>::run,
            multiply,    untangle,     untangle_across};
  }

 private:
  using Real = typename Term::Real;

  static Term factor_at(const std::byte* factors, std::int64_t j) {
    return Term::broadcast(reinterpret_cast<const Real*>(factors) + 2 * j);
  }

  static Term& term_at(std::byte* block, Slots slots, std::int64_t j) {
    return *reinterpret_cast<Term*>(block + slots[2 * j] * sizeof(typename Term::Vector));
  }

  [[gnu::flatten]] static void multiply(const std::byte* from, const std::byte* factors, const std::byte* lane_factors,
                                        std::int64_t length, std::byte* to, Slots slots) {
    for (std::int64_t j = 0; j < length; ++j) {
      Term factor = factor_at(factors, j);
      if (lane_factors != nullptr) factor = factor * reinterpret_cast<const Term*>(lane_factors)[j];
      term_at(to, slots, j) = reinterpret_cast<const Term*>(from)[j] * factor;
    }
  }

  static void untangle_pair(Term& a, Term& b, const Term& factor) {
    const Term sum{a.re + b.re, a.im - b.im}, turned = Term{a.re - b.re, a.im + b.im} * factor;
    b = {sum.re - turned.re, turned.im - sum.im};
    a = sum + turned;
  }

  [[gnu::flatten]] static void untangle(std::byte* block, Slots slots, const std::byte* factors, std::int64_t half) {
    for (std::int64_t k = 0; 2 * k <= half; ++k)
      untangle_pair(term_at(block, slots, k), term_at(block, slots, half - k), factor_at(factors, k));
  }

  [[gnu::flatten]] static void untangle_across(std::byte* low, std::byte* high, const std::byte* factors,
                                               const std::byte* lane_factors, std::int64_t length) {
    const Term by_lane = *reinterpret_cast<const Term*>(lane_factors);
    for (std::int64_t j = 0; j < length; ++j) {
      Term& partner = reinterpret_cast<Term*>(high)[length - 1 - j];
      Term in_order = Moves<Term>::reversed(partner);
      untangle_pair(reinterpret_cast<Term*>(low)[j], in_order, factor_at(factors, j) * by_lane);
      partner = Moves<Term>::reversed(in_order);
    }
  }
};

template <class Lanes>
constexpr KernelSet kernels_for() {
  return {KernelLoops<Term<float, Lanes>>::all(), KernelLoops<Term<double, Lanes>>::all()};
}

}  // namespace onefold::fourier
