// Where DIOPI, which follows PyTorch, means something else by an argument than Onefold's operators do.
#pragma once

#include <functional>

#include "formula.h"

namespace onefold::diopi {

/// `x` in `shape` if the two differ only by axes of size 1, since an output alone says which axes are kept.
Tensor fitted(X x, const Dims& shape);
/// `astype`, but a complex number loses its imaginary part, and a negative float wraps in an unsigned dtype.
Tensor converted(X x, DType dtype);
/// `x`, in `dtype` if that holds it and more.
Tensor raised(X x, DType dtype);
/// `x`, in float32 if it is of a half type.
Tensor at_least_single(X x);
/// A host integer wraps into the integer dtype of `other`. Anything else stays as it is.
Tensor wrapped(X x, X other);
/// A uint8 mask counts as bool.
Tensor as_mask(X x);
/// A 0-D tensor as a line of one element, and any other as it is.
Tensor with_an_axis(X x);

/// No axes mean all of them, and a 0-D tensor accepts 0 and -1.
Axes axes_of(X x, const Dims& axes);
Axes axes_of(X x, std::optional<Int> axis);
/// The integers in [begin, end).
Dims axis_range(Int begin, Int end);

void check_rank(const char* name, X x, int rank);

/// The gradient of each primal, by the derivative rules of the operators in `function`.
Tensors pulled_back(X gradient, const Tensors& primals, const std::function<Tensor(const Tensors&)>& function);

}  // namespace onefold::diopi
