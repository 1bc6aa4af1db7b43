#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

// The result is bool. Operands promote and broadcast as in arithmetic.h, `axis` included, but integers always compare
// exactly: also a host number outside the tensor's dtype, and uint64 against a signed dtype. Only `not_equal` is true
// of NaN. Complex numbers have no order: only `equal` and `not_equal` take them.

Tensor equal(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1, Out out = {});
Tensor not_equal(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1, Out out = {});
Tensor less(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1, Out out = {});
Tensor less_equal(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1, Out out = {});
Tensor greater(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1, Out out = {});
Tensor greater_equal(const Tensor& x1, const Tensor& x2, std::int64_t axis = -1, Out out = {});

inline Tensor operator==(const Tensor& x1, const Tensor& x2) { return equal(x1, x2); }
inline Tensor operator!=(const Tensor& x1, const Tensor& x2) { return not_equal(x1, x2); }
inline Tensor operator<(const Tensor& x1, const Tensor& x2) { return less(x1, x2); }
inline Tensor operator<=(const Tensor& x1, const Tensor& x2) { return less_equal(x1, x2); }
inline Tensor operator>(const Tensor& x1, const Tensor& x2) { return greater(x1, x2); }
inline Tensor operator>=(const Tensor& x1, const Tensor& x2) { return greater_equal(x1, x2); }

}  // namespace onefold
