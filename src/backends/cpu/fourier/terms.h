#pragma once

#include <cstdint>
#include <utility>

// What includes this is compiled once for each instruction set. `Lanes` is local to each such file, so that no
// function of one can stand in for another's. It has:
//
//     bytes                     the size of a vector
//     fma(a, b, c)              a * b + c
//     load(from, count)         the first lanes of a vector, with zeros after them
//     store(to, vector, count)
namespace onefold::fourier {

/// A complex number in each lane.
template <class T, class Lanes>
struct Term {
  using Real = T;
  using Instructions = Lanes;
  using Vector [[gnu::vector_size(Lanes::bytes)]] = T;
  static constexpr int lanes = Lanes::bytes / sizeof(T);

  Vector re, im;

  static Vector broadcast(T x) { return x - Vector{}; }
  static Vector fma(Vector a, Vector b, Vector c) { return Lanes::fma(a, b, c); }
  static Term broadcast(const T* parts) { return {broadcast(parts[0]), broadcast(parts[1])}; }

  Term operator+(const Term& b) const { return {re + b.re, im + b.im}; }
  Term operator-(const Term& b) const { return {re - b.re, im - b.im}; }
  Term operator*(const Term& b) const { return {fma(re, b.re, -(im * b.im)), fma(re, b.im, im * b.re)}; }
  Term plus_i_times(const Term& b) const { return {re - b.im, im + b.re}; }
  Term minus_i_times(const Term& b) const { return {re + b.im, im - b.re}; }
  Term plus_scaled(const Term& b, Vector factor) const { return {fma(b.re, factor, re), fma(b.im, factor, im)}; }
};

/// Calls `work(i)` for each i below `Count`, unrolled. If that is 0, it loops up to `count` instead.
template <int Count, class Work>
[[gnu::always_inline]] inline void repeat(const Work& work, int count = Count) {
  if constexpr (Count == 0) {
    for (int i = 0; i < count; ++i) work(i);
  } else {
    [&]<int... I>(std::integer_sequence<int, I...>) { (work(I), ...); }
    (std::make_integer_sequence<int, Count>());
  }
}

}  // namespace onefold::fourier
