// DIOPI's Kunlunxin port: those of its functions that the plug-in uses, and their limits.

#include "port.h"

namespace mock {

void check_limits(const Facts& x) {
  insist(!x.shape.empty(), "a tensor is 0-D");
  insist(x.type != TypeCode::float64 && x.type != TypeCode::int64, "a 64-bit type would be narrowed");
  insist(x.type != TypeCode::uint16 && x.type != TypeCode::uint32 && x.type != TypeCode::uint64, "no such dtype");
}

const void* address_of(Input x) {
  const void* data = nullptr;
  diopiGetTensorDataConst(x, &data);
  return data;
}

void prepare(Context /*context*/) {}

}  // namespace mock

namespace onefold::diopi {

using mock::Facts;
using mock::insist;

extern "C" {

Status diopiDiv(Context context, Output out, Input x, Input y, Rounding rounding) {
  insist(rounding == Rounding::none, "the rounding mode would be lost");
  FORWARD(out, x, y, rounding);
}

Status diopiSum(Context context, Output out, Input x, Sizes axes) {
  insist(Facts(out).shape.size() + axes.count == Facts(x).shape.size(), "a sum never keeps its axes");
  FORWARD(out, x, axes);
}

Status diopiLogSoftmax(Context context, Output out, Input x, Int axis) {
  insist(Facts(out).type == TypeCode::float32, "the result is always float32");
  FORWARD(out, x, axis);
}
}
}  // namespace onefold::diopi
