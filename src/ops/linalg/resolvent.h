#pragma once

#include <array>

#include "onefold/tensor.h"

// The linear systems that say how eigenvectors and singular vectors turn. Column j of a result is a smooth function of
// `x`, of value j, and of column j of the other operands. The derivatives are taken that way, so they do not pass
// through the other vectors, which may have none.
namespace onefold::ops {

/// Column j solves (values[j] - x) y = b[j], across v[j]. `v` and `values` are all the eigenpairs of Hermitian `x`.
/// Where `dropped[i, j]`, and for i = j, the result has no part along v[i].
Tensor eigh_resolvent(const Tensor& x, const Tensor& values, const Tensor& v, const Tensor& b, const Tensor& dropped);

/// Likewise for [[0, x], [x^H, 0]], with the halves of each vector apart, and across both u[j] and v[j]. `x` is [m, k]
/// with m >= k. `dropped` is [k, 2k + 1]: for the terms over s[j] - s[i], those over s[j] + s[i], and that over s[j].
std::array<Tensor, 2> svd_resolvent(const Tensor& x, const Tensor& s, const Tensor& u, const Tensor& v,
                                    const Tensor& b_u, const Tensor& b_v, const Tensor& dropped);

}  // namespace onefold::ops
