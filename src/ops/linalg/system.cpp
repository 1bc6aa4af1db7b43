#include "ops/linalg/system.h"

#include "onefold/ops/manipulation.h"
#include "ops/linalg/matrices.h"
#include "ops/support/broadcasting.h"

namespace onefold::ops {

System::System(const Tensor& a, const Tensor& b, bool left)
    : dtype(promoted({a, b}, Domain::complex_floating)), is_vector_(b.ndim() == 1), left_(left) {
  check_matrices(a);
  const bool fits = b.ndim() > 0 && b.shape(left && !is_vector_ ? -2 : -1) == a.shape(left ? -2 : -1);
  check(fits, ErrorKind::shape, "the right side must be ", left ? "[m] or [..., m, k]" : "[n] or [..., k, n]",
        " for a matrix [..., m, n], got shapes ", a.shape(), " for the matrix and ", b.shape());
  if (!is_vector_) common_batch(a, b);
  const DType wide = promote_types(dtype, DType::float32);
  matrix = convert(a, wide);
  columns = convert(b, wide);
  if (is_vector_) columns = left ? as_column(columns) : as_row(columns);
  if (!left) columns = adjoint(columns);
}

Tensor System::solution(const Tensor& x) const {
  const Tensor result = convert(left_ ? x : adjoint(x), dtype);
  return is_vector_ ? squeeze(result, left_ ? -1 : -2) : result;
}

}  // namespace onefold::ops

namespace onefold::sampling {

Operands square_systems(const Dims& s) { return {matrices(s, 3, 3), matrices(s, 3, 2)}; }

}  // namespace onefold::sampling
