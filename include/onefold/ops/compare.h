// Compares
#pragma once

#include <cstdint>

#include "onefold/tensor.h"

namespace onefold {

// The operands are promoted to one dtype, and broadcast. The one of lower rank is aligned at the right when `axis` is
// -1, and otherwise starts at `axis` of the other. The result is bool. Integers always compare exactly: also a number
// outside the tensor's dtype, and uint64 against a signed dtype.

/// x1 == x2. It is false of NaN.
Tensor equal(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 != x2. It is true of NaN.
Tensor not_equal(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 < x2, for real operands. It is false of NaN.
Tensor less(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 <= x2, for real operands. It is false of NaN.
Tensor less_equal(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 > x2, for real operands. It is false of NaN.
Tensor greater(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});
/// x1 >= x2, for real operands. It is false of NaN.
Tensor greater_equal(const Tensor& x1, const Tensor& x2, /*keywords*/ std::int64_t axis = -1, Out out = {});

inline Tensor operator==(const Tensor& x1, const Tensor& x2) { return equal(x1, x2); }
inline Tensor operator!=(const Tensor& x1, const Tensor& x2) { return not_equal(x1, x2); }
inline Tensor operator<(const Tensor& x1, const Tensor& x2) { return less(x1, x2); }
inline Tensor operator<=(const Tensor& x1, const Tensor& x2) { return less_equal(x1, x2); }
inline Tensor operator>(const Tensor& x1, const Tensor& x2) { return greater(x1, x2); }
inline Tensor operator>=(const Tensor& x1, const Tensor& x2) { return greater_equal(x1, x2); }

}  // namespace onefold
