#include "ops/linalg/spectral_gradients.h"

#include <cmath>

#include "onefold/composite.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/factorization.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/norm.h"
#include "onefold/ops/reduction.h"
#include "ops/linalg/degeneracy.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/resolvent.h"
#include "ops/support/accumulation.h"
#include "ops/support/promotion.h"
#include "transforms/coupling.h"

namespace onefold::ops {
namespace {

/// A sum that is this small beside its terms has less than a third of its digits.
double cancellation_of(DType dtype) { return std::pow(epsilon_of(dtype), 2.0 / 3); }

/// Values that are this close, as a share of the largest, may differ by rounding alone.
double closeness_of(DType dtype) { return std::pow(epsilon_of(dtype), 0.8); }

Tensor column_norms(const Tensor& x) { return linalg::vector_norm(x, -2); }

Tensor total_norm(const Tensor& x) { return linalg::vector_norm(x, {-2, -1}, true); }

Tensor pair_sums(const Tensor& x) { return as_row(x) + as_column(x); }

/// The magnitudes of `divisors`, with infinity on the diagonal, which has no term.
Tensor off_diagonal(const Tensor& divisors) {
  return where(diagonal_mask(divisors.shape(-1), divisors.shape(-1)), HUGE_VAL, abs(divisors));
}

/// The terms of a gradient that divide by gaps in the spectrum, as magnitudes. Row j holds those of vector j.
struct Terms {
  Tensor numerator;
  Tensor divisor;
  Tensor size;         ///< Of the vectors' gradients that the numerator sums.
  Tensor uses_values;  ///< Whether the gradient of a value in the divisor is not 0.
};

struct Verdict {
  Tensor dropped;     ///< The terms whose divisor is 0, which count as 0.
  Tensor is_close;    ///< Those whose divisor is 0 to within rounding.
  Tensor is_unknown;  ///< For each matrix: whether the gradient does not exist, or cannot be told.
};

/// A term 0 / 0 is 0 if the loss uses neither the two vectors nor their values. Otherwise it is a limit that the
/// gradients do not hold: those of a projector and of V f(S) V^H can be equal, while the limits are 0 and f'.
Verdict judge(const Terms& terms, const Factor& values) {
  const DType dtype = values.value.dtype();
  const Tensor largest = max(abs(as_row(values.value)), -1, true);
  const Tensor is_tied = terms.divisor == 0;
  const Tensor noise = terms.size * cancellation_of(dtype);
  const Tensor cancels = terms.numerator <= (values.was_half ? terms.size * cancellation_of(DType::bfloat16) : noise);
  // The noise of a term matters only beside the rest of the gradient.
  Tensor whole = maximum(total_norm(where(cancels | is_tied, 0, terms.numerator / terms.divisor)),
                         max(terms.size, {-2, -1}, true) / largest);
  if (values.gradient.defined()) whole = maximum(whole, total_norm(as_row(values.gradient)));
  const Tensor is_noise = cancels & (noise > terms.divisor * whole);
  const Tensor is_unknown = is_noise | (is_tied & ((terms.size > 0) | terms.uses_values));
  return {is_tied, terms.divisor <= largest * closeness_of(dtype), any(is_unknown, {-2, -1}, true)};
}

Tensor is_used(const Factor& values) {
  return values.gradient.defined() ? values.gradient != 0 : zeros_like(values.value, DType::bool_);
}

/// The verdict on the terms `numerator[i, j] / (values[j] - values[i])`.
Verdict judge_pairs(const Tensor& numerator, const Factor& values, const Tensor& sizes) {
  return judge({abs(numerator), off_diagonal(gaps(values.value)), pair_sums(sizes), pair_sums(is_used(values))},
               values);
}

/// As a row: the vectors that have such a term.
Tensor vectors_with(const Tensor& terms) { return as_row(any(terms, -1)); }

/// `meets_zero` is whether a value of 0 counts as repeated.
Tensor is_repeated(const Tensor& values, bool meets_zero) {
  const Tensor repeats = any(off_diagonal(gaps(values)) == 0, -1);
  return meets_zero ? repeats | (values == 0) : repeats;
}

/// The gradient of `values`. Where it is 0 at a repeated value, the vectors look unused to the second derivative, which
/// is right only if it stays 0.
Tensor by_values(const Factor& values, bool meets_zero = false) {
  return without_second_derivative(values.gradient, values.value,
                                   is_repeated(values.value, meets_zero) & ~is_used(values));
}

Tensor times_i(const Tensor& x) { return complex(zeros_like(x), x); }

/// As a row: the gradient by the angle that each vector is turned through.
Tensor by_phase(const Tensor& v, const Tensor& by_v) { return as_row(imag(vecdot(v, by_v, -2))); }

/// What the gradient `by_angle` of their phases adds to that of vectors whose element `anchor` is kept real.
Tensor through_anchors(const Tensor& v, const Tensor& anchor, const Tensor& by_angle) {
  const Tensor is_anchor = as_column(primitive::iota(v.shape(-2), DType::int64)) == anchor;
  return times_i(where(is_anchor, -by_angle / sum(where(is_anchor, real(v), 0), -2, true), 0));
}

/// As a row: where the anchors of graph/lapack.h are.
Tensor anchors_of(const Tensor& v) {
  const Tensor size = abs(v);
  return argmax(convert(size >= max(size, -2, true) * anchor_share, DType::int32), -2, true);
}

/// u diag(weights) v^H. The tangents of vectors of weight 0 do not count, even if they are NaN.
Tensor weighted_outer(const Tensor& u, const Tensor& weights, const Tensor& v) {
  static const Composite op(
      "weighted_outer",
      [](const Tensor& u, const Tensor& weights, const Tensor& v) { return matmul(u * as_row(weights), adjoint(v)); },
      [](const Tensor& gradient, const Tensor&, const Tensor& u, const Tensor& weights, const Tensor& v) {
        const Tensor times_v = matmul(gradient, v);
        return Tensors{zero_absorbing_product(times_v, as_row(weights)), real(vecdot(u, times_v, -2)),
                       zero_absorbing_product(matmul(adjoint(gradient), u), as_row(weights))};
      });
  return op(u, weights, v);
}

Tensor through_eigenvectors(const Tensor& x, const Factor& values, const Factor& vectors) {
  const auto anchored = [](const Tensor& v, const Tensor& by_v) {
    return is_complex(v.dtype()) ? by_v + through_anchors(v, anchors_of(v), by_phase(v, by_v)) : by_v;
  };
  const Tensor sizes = column_norms(vectors.gradient);
  const Tensor overlap = matmul(adjoint(vectors.value), anchored(vectors.value, vectors.gradient));
  const Verdict verdict = judge_pairs(skew_part(overlap), values, sizes);
  const Tensor is_loose = vectors_with(verdict.is_close);
  const Tensor is_idle = squeeze(is_loose, -2) & (sizes == 0);
  const Tensor v = constant_where(as_row(is_idle), vectors.value);
  const Tensor by_v = anchored(v, without_tangent(vectors.gradient, is_loose));
  const Tensor turn = eigh_resolvent(x, constant_where(is_idle, values.value), v, by_v, verdict.dropped);
  return refusing(hermitian_part(matmul(turn, adjoint(v))), verdict.is_unknown, Refusal::repeated_eigenvalues);
}

/// Whether a left singular vector can turn out of the span of them all, or change its phase.
bool divides_by_values(const Tensor& u) { return u.shape(-2) > u.shape(-1) || is_complex(u.dtype()); }

/// Its terms are those of `svd_resolvent`. The last is the one over s[j] alone.
Verdict judge_singular(const Factor& u, const Factor& s, const Factor& v, const Tensor& u_sizes, const Tensor& sizes) {
  const Tensor along_u = matmul(adjoint(u.value), u.gradient);
  const Tensor along_v = matmul(adjoint(v.value), v.gradient);
  Tensor alone = abs(imag(linalg::diagonal(along_u)));
  if (u.value.shape(-2) > u.value.shape(-1)) alone = alone + column_norms(u.gradient - matmul(u.value, along_u));
  const Tensor divisor = divides_by_values(u.value) ? s.value : full_like(s.value, HUGE_VAL);
  const auto joined = [](const Tensor& differences, const Tensor& sums, const Tensor& own) {
    return concat({differences, sums, as_column(own)}, -1);
  };
  const Tensor uses = is_used(s);
  return judge({joined(abs(skew_part(along_u + along_v)), abs(skew_part(along_u - along_v)), alone),
                joined(off_diagonal(gaps(s.value)), off_diagonal(pair_sums(s.value)), divisor),
                joined(pair_sums(sizes), pair_sums(sizes), u_sizes), joined(pair_sums(uses), pair_sums(uses), uses)},
               s);
}

Tensor through_singular_vectors(const Tensor& x, const Factor& left, const Factor& s, const Factor& right) {
  const std::int64_t k = x.shape(-1);
  // The two vectors of a pair turn together.
  const auto anchored = [](const Factor& u, const Factor& v) {
    if (!is_complex(v.value.dtype())) return v.gradient;
    const Tensor by_angle = by_phase(u.value, u.gradient) + by_phase(v.value, v.gradient);
    return v.gradient + through_anchors(v.value, anchors_of(v.value), by_angle);
  };
  const Tensor u_sizes = column_norms(left.gradient);
  const Tensor sizes = u_sizes + column_norms(right.gradient);
  const Verdict verdict = judge_singular(left, s, {right.value, anchored(left, right)}, u_sizes, sizes);
  const auto guarded = [&](const Factor& vectors, const Tensor& close_terms) {
    const Tensor is_loose = vectors_with(close_terms);
    return Factor{constant_where(is_loose & as_row(sizes == 0), vectors.value),
                  without_tangent(vectors.gradient, is_loose)};
  };
  const Factor u = guarded(left, verdict.is_close);
  const Factor v = guarded(right, columns_of(verdict.is_close, 0, 2 * k));
  const Tensor values = constant_where(any(verdict.is_close, -1) & (sizes == 0), s.value);
  auto [turn_u, turn_v] = svd_resolvent(x, values, u.value, v.value, u.gradient, anchored(u, v), verdict.dropped);
  if (is_complex(x.dtype())) {
    const Tensor vanishes = matrix_transpose(columns_of(verdict.dropped, 2 * k, 2 * k + 1));
    const Tensor divisor = where(vanishes, HUGE_VAL, as_row(values));
    turn_u = turn_u + u.value * times_i(by_phase(u.value, u.gradient) / divisor);
  }
  return refusing(matmul(turn_u, adjoint(v.value)) + matmul(u.value, adjoint(turn_v)), verdict.is_unknown,
                  Refusal::repeated_singular_values);
}

/// `judge` takes a repeated value whose gradient is 0 for unused. This refuses those that are used all the same.
Tensor checked_values(const Tensor& gradient, const Tensor& values, const Tensor& weights, bool meets_zero,
                      Refusal refusal) {
  static const Composite op(
      "repeated_values",
      [](const Tensor& gradient, const Tensor& values, const Tensor& weights, bool meets_zero, Refusal refusal) {
        return refusing(gradient, per_matrix(any(is_repeated(values, meets_zero) & (weights != 0), -1)), refusal);
      },
      [](const Tensor& tangent, const Tensor&, const Tensor&, const Tensor&, const Tensor&, bool, Refusal) {
        return Tensors{tangent, {}, {}};
      });
  return op(gradient, values, weights, meets_zero, refusal);
}

Tensor checked_eigenvalues(const Tensor& gradient, const Tensor& values, const Tensor& weights, const Tensor& /*x*/) {
  return checked_values(gradient, values, weights, false, Refusal::repeated_eigenvalues);
}

Tensor checked_singular_values(const Tensor& gradient, const Tensor& s, const Tensor& weights, const Tensor& x) {
  const bool meets_zero = x.shape(-2) != x.shape(-1) || is_complex(x.dtype());
  return checked_values(gradient, s, weights, meets_zero, Refusal::repeated_singular_values);
}

const Coupling eigh_coupling("eigh", 0, "eigvalsh", checked_eigenvalues);
const Coupling eig_coupling("eig", 0, "eigvals", checked_eigenvalues);
const Coupling svd_coupling("svd", 1, "svdvals", checked_singular_values);

}  // namespace

Tensor eigh_gradient(const Tensor& x, const Factor& values, const Factor& vectors) {
  if (x.size() == 0) return {};
  return plus(values.gradient.defined() ? weighted_outer(vectors.value, by_values(values), vectors.value) : Tensor(),
              vectors.gradient.defined() ? through_eigenvectors(x, values, vectors) : Tensor());
}

Tensor svd_gradient(const Tensor& x, const Factor& u, const Factor& s, const Factor& v) {
  Tensor by_x = s.gradient.defined() ? weighted_outer(u.value, by_values(s, divides_by_values(x)), v.value) : Tensor();
  if (!u.gradient.defined() && !v.gradient.defined()) return by_x;
  const auto filled = [](const Factor& f) { return f.gradient.defined() ? f : Factor{f.value, zeros_like(f.value)}; };
  return plus(by_x, through_singular_vectors(x, filled(u), s, filled(v)));
}

Tensor eig_gradient(const Factor& values, const Factor& vectors) {
  const Tensor& v = vectors.value;
  if (v.size() == 0) return {};
  const Tensor left = linalg::inv(adjoint(v));
  const Tensor condition = column_norms(left);
  const Tensor is_defective = condition * closeness_of(v.dtype()) > 1;
  Tensor inner =
      values.gradient.defined() ? diagonal_matrix(without_tangent(by_values(values), is_defective)) : Tensor();
  if (vectors.gradient.defined()) {
    // The vectors keep their norms, and their largest elements stay real.
    const Tensor anchor = argmax(where(imag(v) == 0, abs(v), 0), -2, true);
    const auto overlap = [&](const Tensor& by_v) {
      const Tensor across = by_v - v * as_row(real(vecdot(v, by_v, -2)));
      return matmul(adjoint(v), across + through_anchors(v, anchor, by_phase(v, by_v)));
    };
    const Verdict verdict =
        judge_pairs(matrix_transpose(overlap(vectors.gradient)), values, column_norms(vectors.gradient));
    const Tensor by_v = without_tangent(vectors.gradient, vectors_with(verdict.is_close) | as_row(is_defective));
    const Tensor dropped = diagonal_mask(v.shape(-1), v.shape(-1)) | matrix_transpose(verdict.dropped);
    const Tensor turn = where(dropped, 0, overlap(by_v) / where(dropped, 1, conj(gaps(values.value))));
    inner = plus(inner, refusing(turn, verdict.is_unknown, Refusal::repeated_eigenvalues));
  }
  const Tensor by_x = matmul(left, matmul(inner, adjoint(v)));
  const Tensor noise = total_norm(as_column(condition) * inner) * cancellation_of(v.dtype());
  return refusing(by_x, noise > total_norm(by_x), Refusal::defective);
}

}  // namespace onefold::ops
