#include "onefold/ops/factorization.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/complex.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/solvers.h"
#include "ops/linalg/degeneracy.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/qr_gradient.h"
#include "ops/linalg/spectral_gradients.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"

// A rule computes results of a half type again, since those were rounded.

namespace onefold {

using namespace ops;

namespace {

using Pair = std::array<Tensor, 2>;
using Triple = std::array<Tensor, 3>;

/// `working`, of a gradient that may be undefined.
Tensor widened_half(const Tensor& gradient) { return gradient.defined() ? working(gradient) : gradient; }

Tensor cholesky_body(const Tensor& x, bool upper) {
  check_square(x);
  // The transposes do as well as adjoints, since both conjugations cancel.
  const auto oriented = [&](const Tensor& matrix) { return upper ? matrix_transpose(matrix) : matrix; };
  return convert(oriented(tril(factorized(LapackRoutine::cholesky, {oriented(working(x))})[0])), inexact_dtype(x));
}

Tensors cholesky_rule(const Tensor& gradient, const Tensor& output, const Tensor& x, bool upper) {
  const Tensor factor = is_half(x.dtype()) ? linalg::cholesky(working(x), upper) : output;
  const Tensor u = upper ? factor : adjoint(factor);
  const Tensor inner = lower_half(matmul(u, upper ? adjoint(gradient) : gradient));
  return {hermitian_part(substitute(u, adjoint(substitute(u, inner, false)), false))};
}

Pair cholesky_ex_body(const Tensor& x, bool upper) {
  check_square(x);
  const auto oriented = [&](const Tensor& matrix) { return upper ? matrix_transpose(matrix) : matrix; };
  const Tensors results = factorized(LapackRoutine::try_cholesky, {oriented(working(x))});
  const Tensor info = where(results[1] <= x.shape(-1), results[1], x.shape(-1));  // also for NaN
  return {convert(oriented(tril(only_where(info == 0, results[0]))), inexact_dtype(x)),
          convert(squeeze(info, {-2, -1}), DType::int64)};
}

/// A matrix that failed, and that the loss does not use, has a gradient of 0.
Tensors cholesky_ex_rule(const Pair& gradients, const Pair& outputs, const Tensor& x, bool upper) {
  if (!gradients[0].defined()) return {Tensor()};
  const Tensor has_failed = per_matrix(outputs[1]) != 0;
  const Tensor factor = is_half(x.dtype()) ? linalg::cholesky_ex(working(x), upper)[0] : outputs[0];
  const Tensor gradient =
      zero_absorbing_product(working(gradients[0]), only_where(~has_failed, convert(1, factor.dtype())));
  return cholesky_rule(gradient, where(has_failed, identity_like(factor), factor), working(x), upper);
}

Pair qr_body(const Tensor& x, Vectors vectors) {
  check_matrices(x);
  const Tensors factors = factorized(LapackRoutine::qr, {working(x)}, vectors);
  return {convert(factors[0], inexact_dtype(x)), convert(triu(factors[1]), inexact_dtype(x))};
}

Tensors qr_rule(const Pair& gradients, const Pair& outputs, const Tensor& x, Vectors vectors) {
  const auto [basis, triangle] =
      is_half(x.dtype()) ? linalg::qr(working(x), vectors == Vectors::complete ? "complete" : "reduced") : outputs;
  const std::int64_t k = std::min(x.shape(-2), x.shape(-1));
  const Tensor by_r = gradients[1].defined() ? first_rows(gradients[1], k) : Tensor();
  return {qr_gradient(working(x), columns_of(basis, 0, k), first_rows(triangle, k), widened_half(gradients[0]),
                      widened_half(by_r))};
}

/// The real first result of a routine.
Tensor spectrum(const Tensors& results, const Tensor& x) {
  return convert(squeeze(results[0], -1), real_dtype(inexact_dtype(x)));
}

Pair eigh_body(const Tensor& x) {
  check_square(x);
  const Tensors results = factorized(LapackRoutine::eigh, {working(x)});
  return {spectrum(results, x), convert(results[1], inexact_dtype(x))};
}

Tensors eigh_rule(const Pair& gradients, const Pair& outputs, const Tensor& x) {
  const auto [values, v] = is_half(x.dtype()) ? linalg::eigh(working(x)) : outputs;
  return {eigh_gradient(working(x), {values, widened_half(gradients[0]), is_half(x.dtype())},
                        {v, widened_half(gradients[1])})};
}

Pair eig_body(const Tensor& x) {
  check_square(x);
  const Tensors results = factorized(LapackRoutine::eig, {working(x)});
  return {squeeze(results[0], -1), results[1]};
}

Tensors eig_rule(const Pair& gradients, const Pair& outputs, const Tensor&) {
  return {eig_gradient({outputs[0], gradients[0]}, {outputs[1], gradients[1]})};
}

/// The factors of the adjoint, or their gradients, from those of the matrix.
Triple exchanged(const Triple& factors) {
  const auto turned = [](const Tensor& x) { return x.defined() ? adjoint(x) : x; };
  return {turned(factors[2]), factors[1], turned(factors[0])};
}

/// The extra vectors of an oblong matrix are those of its complete QR, which have a derivative.
Triple singular_factors(const Tensor& x, bool full_matrices) {
  const std::int64_t m = x.shape(-2);
  const std::int64_t n = x.shape(-1);
  if (!full_matrices || m == n) {
    const Tensors results = factorized(LapackRoutine::svd, {x});
    return {results[1], squeeze(results[0], -1), results[2]};
  }
  if (m < n) return exchanged(singular_factors(adjoint(x), true));
  const Tensor factor = range_factor(x);
  const auto [q, r] = qr_body(x * factor, Vectors::complete);
  const auto [u, s, vh] = singular_factors(first_rows(r, n), false);
  return {concat({matmul(columns_of(q, 0, n), u), columns_of(q, n, m)}, -1), squeeze(as_row(s) / factor, -2), vh};
}

Triple svd_body(const Tensor& x, bool full_matrices) {
  check_matrices(x);
  const auto [u, s, vh] = singular_factors(working(x), full_matrices);
  const DType dtype = inexact_dtype(x);
  return {convert(u, dtype), convert(s, real_dtype(dtype)), convert(vh, dtype)};
}

Tensor singular_gradient(const Triple& gradients, const Triple& factors, const Tensor& x, bool was_half) {
  const std::int64_t k = x.shape(-1);
  if (x.shape(-2) < k)
    return adjoint(singular_gradient(exchanged(gradients), exchanged(factors), adjoint(x), was_half));
  const auto& [u, s, vh] = factors;
  const auto& [by_u, by_s, by_vh] = gradients;
  const Factor left{columns_of(u, 0, k), by_u.defined() ? columns_of(by_u, 0, k) : by_u};
  Tensor by_x = svd_gradient(x, left, {s, by_s, was_half}, {adjoint(vh), by_vh.defined() ? adjoint(by_vh) : by_vh});
  if (!by_u.defined() || u.shape(-1) == k) return by_x;
  const Tensor factor = range_factor(x);
  const auto [q, r] = linalg::qr(x * factor);
  const Tensor by_extra = concat({zeros_like(q), columns_of(by_u, k, u.shape(-1))}, -1);
  return by_x + qr_gradient(x * factor, q, r, by_extra, {}) * factor;
}

Tensors svd_rule(const Triple& gradients, const Triple& outputs, const Tensor& x, bool full_matrices) {
  if (x.size() == 0) return {Tensor()};
  return {singular_gradient({widened_half(gradients[0]), widened_half(gradients[1]), widened_half(gradients[2])},
                            is_half(x.dtype()) ? linalg::svd(working(x), full_matrices) : outputs, working(x),
                            is_half(x.dtype()))};
}

}  // namespace

Tensor linalg::cholesky(const Tensor& x, bool upper, Out out) {
  static const Composite op("cholesky", cholesky_body, cholesky_rule);
  return op(x, upper, out);
}

std::array<Tensor, 2> linalg::cholesky_ex(const Tensor& x, bool upper) {
  static const Composite op("cholesky_ex", cholesky_ex_body, cholesky_ex_rule);
  return op(x, upper);
}

std::array<Tensor, 2> linalg::qr(const Tensor& x, std::string_view mode) {
  static const Composite op("qr", qr_body, qr_rule);
  blaming("qr", [&] {
    check(mode == "reduced" || mode == "complete", ErrorKind::value, "mode must be 'reduced' or 'complete', got '",
          mode, "'");
  });
  return op(x, mode == "complete" ? Vectors::complete : Vectors::reduced);
}

std::array<Tensor, 2> linalg::eigh(const Tensor& x) {
  static const Composite op("eigh", eigh_body, eigh_rule);
  return op(x);
}

Tensor linalg::eigvalsh(const Tensor& x, Out out) {
  static const Composite op(
      "eigvalsh",
      [](const Tensor& x) {
        check_square(x);
        return spectrum(factorized(LapackRoutine::eigh, {working(x)}, Vectors::none), x);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return eigh_rule({gradient, {}}, eigh(working(x)), working(x));
      });
  return op(x, out);
}

std::array<Tensor, 2> linalg::eig(const Tensor& x) {
  static const Composite op("eig", eig_body, eig_rule);
  return op(x);
}

Tensor linalg::eigvals(const Tensor& x, Out out) {
  // Without the vectors, LAPACK might give the values in another order than their gradient would find.
  static const Composite op("eigvals", [](const Tensor& x) { return eig(x)[0]; });
  return op(x, out);
}

std::array<Tensor, 3> linalg::svd(const Tensor& x, bool full_matrices) {
  static const Composite op("svd", svd_body, svd_rule);
  return op(x, full_matrices);
}

Tensor linalg::svdvals(const Tensor& x, Out out) {
  static const Composite op(
      "svdvals",
      [](const Tensor& x) {
        check_matrices(x);
        return spectrum(factorized(LapackRoutine::svd, {working(x)}, Vectors::none), x);
      },
      [](const Tensor& gradient, const Tensor&, const Tensor& x) {
        return svd_rule({Tensor(), gradient, Tensor()}, svd(working(x), false), working(x), false);
      });
  return op(x, out);
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  for (const char* name :
       {"linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh", "linalg.eigvalsh", "linalg.eig", "linalg.eigvals"}) {
    sample(name, square_matrices, factored).prepared(regular);
  }
  sample("linalg.qr", tall_matrices, factored).prepared(regular);
  sample("linalg.svd", tall_matrices, factored, {{"full_matrices", false}}).prepared(regular);
  sample("linalg.svdvals", tall_matrices, factored).prepared(regular);
});

}  // namespace onefold::sampling
