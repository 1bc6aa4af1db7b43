#pragma once

#include "graph/dag.h"

namespace onefold {

/// The nodes of a value. `im` is absent for a real one, also after its promotion to complex: as in C, it then takes no
/// part in arithmetic, where zero times infinity would spoil the result.
struct Parts {
  int re = absent;
  int im = absent;
};

/// Appends to a graph the real primitives that complex ones come down to.
class ComplexArithmetic {
 public:
  explicit ComplexArithmetic(Dag& dag) : dag_(dag) {}

  int emit(Primitive primitive, NodeList operands, AttributeList attributes = {});
  /// The imaginary part, as zeros if it is absent.
  int imag(Parts x);

  /// `length` elements of `axis`, from `start`.
  int narrowed(int x, int axis, std::int64_t start, std::int64_t length);
  /// Each part that is present, in the real `dtype`.
  Parts cast(Parts x, DType dtype);

  /// `which` is add or sub.
  Parts sum(Primitive which, Parts x, Parts y);
  /// `which` is mul or matmul.
  Parts product(Primitive which, Parts x, Parts y);
  Parts quotient(Parts x, Parts y);
  /// The product along `axes`, as a tree of multiplications.
  Parts product_over(Parts x, Attributes axes);

 private:
  struct Scale {
    int factor;
    int inverse;
  };

  int constant(double value, ValueType type);
  int constant_like(double value, int x) { return constant(value, dag_.nodes[x].type); }
  Parts narrowed(Parts x, int axis, std::int64_t start, std::int64_t length);
  Scale scale_for(Parts x);

  Dag& dag_;
};

}  // namespace onefold
