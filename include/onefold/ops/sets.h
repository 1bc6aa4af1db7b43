// Sets
#pragma once

#include "onefold/tensor.h"

// Elements are the same if `equal` says so: 0 is -0, and each NaN is distinct.
namespace onefold {

/// Whether each element of `x1` is among those of `x2`, or with `invert`, whether it is not.
Tensor isin(const Tensor& x1, const Tensor& x2, /*keywords*/ bool invert = false, Out out = {});

struct UniqueAll {
  Tensor values;           ///< The first of each set of equal elements, ascending. Complex ones go by real part first.
  Tensor indices;          ///< Where each of those lies in the flattened tensor.
  Tensor inverse_indices;  ///< In the tensor's shape, where each element lies in `values`.
  Tensor counts;           ///< How often each value occurs.
};
struct UniqueCounts {
  Tensor values;
  Tensor counts;
};
struct UniqueInverse {
  Tensor values;
  Tensor inverse_indices;
};

// The number of values depends on data, so the call waits for the device, and cannot be traced. Positions and counts
// are int64. A value's gradient goes to its first occurrence.

/// (values, indices, inverse_indices, counts), as from `unique_inverse` and `unique_counts`. `indices` holds the
/// position at which each value first occurs in the flattened tensor.
UniqueAll unique_all(const Tensor& x);
/// (values, counts): `unique_values(x)`, and how often each occurs.
UniqueCounts unique_counts(const Tensor& x);
/// (values, inverse_indices): `unique_values(x)`, and in the shape of `x`, each element's position there.
UniqueInverse unique_inverse(const Tensor& x);
/// The distinct elements, as an ascending vector. Complex ones go by their real parts first.
Tensor unique_values(const Tensor& x, Out out = {});

}  // namespace onefold
