#include "onefold/subscript.h"

namespace onefold {

const Tensor Tensor::operator[](const Subscript& subscript) const { return index(*this, subscript.indices); }

}  // namespace onefold
