#include "backends/cpu/x86/scanner.h"

#include <cmath>

namespace onefold::x86 {

Scanner::Scanner(Machine& machine, Arithmetic& arithmetic, const Instruction& scan, bool compensates)
    : m_(machine),
      arithmetic_(arithmetic),
      dtype_(scan.dtype),
      combiner_(combiner_of(scan.reduction)),
      compensates_(compensates),
      identity_(machine.constant(identity_of(scan.reduction, scan.dtype), lane_size(scan.dtype))),
      variables_{machine.variable(), machine.variable()} {}

void Scanner::start() {
  for (const Vreg variable : variables()) m_.assign(variable, identity_);
}

Vreg Scanner::join(Vreg earlier, Vreg later) { return arithmetic_.apply(combiner_, dtype_, earlier, later); }

Vreg Scanner::shuffled(Vreg x, const std::function<int(int)>& source) {
  const int words = lane_size(dtype_) / 4;
  unsigned unfilled = 0;
  const Vreg places = m_.table([&](int word) {
    const int element = source(word / words);
    unfilled |= element == absent ? 1U << word : 0;
    return element == absent ? m_.lanes() + word : element * words + word % words;
  });
  if (unfilled == 0) return m_.binary(&Machine::vpermps, places, x);
  if (!m_.is_avx512()) {
    return m_.op({m_.binary(&Machine::vpermps, places, x), identity_}, second,
                 [this, unfilled](const Assigned& r) { m_.vblendps(r.result, r.reg[0], r.any(1), unfilled); });
  }
  return m_.op({places, x, identity_}, first | third, [this](const Assigned& r) {
    m_.vmovaps(m_.scratch(0), r.any(0));
    m_.vpermi2ps(m_.scratch(0), r.reg[1], r.any(2));
    m_.vmovaps(r.result, m_.scratch(0));
  });
}

// Sklansky's network: the upper half of each run takes in the total of the lower half.
Vreg Scanner::within_register(Vreg x) {
  for (int half = 1; half < m_.vector_bytes() / lane_size(dtype_); half *= 2)
    x = join(shuffled(x, [half](int i) { return (i & half) != 0 ? (i & -half) - 1 : absent; }), x);
  return x;
}

Lanes Scanner::advance(const Lanes& terms, Width width) {
  const auto [total, error] = variables_;
  const int last = m_.vector_bytes() / lane_size(dtype_) - 1;
  Vreg prefix = compensates_ ? error : total;
  Lanes results = width.each(dtype_, [&](int k) {
    const Vreg running = within_register(terms[k]);
    const Vreg result = join(prefix, running);
    prefix = join(prefix, shuffled(running, [last](int /*i*/) { return last; }));
    return compensates_ ? join(total, result) : result;
  });
  if (!compensates_) {
    m_.assign(total, prefix);
    return results;
  }
  const auto minus = [&](Vreg a, Vreg b) { return arithmetic_.apply(Primitive::sub, dtype_, a, b); };
  const Vreg sum = join(total, prefix);
  const Vreg taken = minus(sum, total);
  const Vreg lost = join(minus(total, minus(sum, taken)), minus(prefix, taken));
  const Vreg is_finite = arithmetic_.compare(Primitive::lt, dtype_, arithmetic_.apply(Primitive::abs, dtype_, lost),
                                             arithmetic_.number(HUGE_VAL, dtype_));
  m_.assign(error, arithmetic_.apply(Primitive::bit_and, dtype_, lost, is_finite));
  m_.assign(total, sum);
  return results;
}

}  // namespace onefold::x86
