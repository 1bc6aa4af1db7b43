// DIOPI's Ascend port: those of its functions that the plug-in uses, and their limits.

#include <stdexcept>

#include "port.h"

namespace mock {

void check_limits(const Facts& x) {
  insist(x.type != TypeCode::float64, "float64 would be narrowed");
  insist(x.shape.size() <= 8, "a tensor has more than 8 axes");
}

/// It describes a tensor by its storage.
const void* address_of(Input x) {
  void* start = nullptr;
  Int offset = 0, width = 0;
  std::size_t bytes = 0;
  diopiGetTensorStoragePtr(x, &start);
  diopiGetTensorStorageOffset(x, &offset);
  diopiGetTensorStorageNbytes(x, &bytes);
  diopiGetTensorElemSize(x, &width);
  reach(start, bytes);
  insist(offset * width < static_cast<Int>(bytes), "a tensor lies outside its storage");
  return static_cast<char*>(start) + offset * width;
}

std::size_t workspace_bytes = 4096;

/// Every call has a workspace on the device and a table on the host, which it uses once its turn comes.
void prepare(Context context) {
  Output workspace = nullptr, table = nullptr;
  const void *scratch = nullptr, *entry = nullptr;
  void* stream = nullptr;
  const auto bytes = static_cast<Int>(workspace_bytes);
  // The real port asks in a constructor that is noexcept, and aborts on a status.
  const auto require = [&]() noexcept { return diopiRequireBuffer(context, &workspace, bytes, Place::device); };
  insist(require() == Status::success, "the workspace was refused");
  diopiGetTensorDataConst(workspace, &scratch);
  if (scratch == nullptr) throw std::runtime_error("the toolkit refuses a null workspace");
  diopiRequireBuffer(context, &table, sizeof scratch, Place::host);
  diopiGetTensorDataConst(table, &entry);
  diopiGetStream(context, &stream);
  auto* const slot = static_cast<const void**>(const_cast<void*>(entry));
  *slot = scratch;
  enqueue(stream, [=] {
    insist(*slot == scratch, "a temporary on the host was freed too early");
    std::fill_n(static_cast<char*>(reach(scratch, bytes)), bytes, 0x7b);
    return "";
  });
}

}  // namespace mock

extern "C" void mock_set_workspace(std::size_t bytes) { mock::workspace_bytes = bytes; }

namespace onefold::diopi {

using mock::Facts;
using mock::insist;

extern "C" {

// clang-format off
UNARY(diopiAbs) UNARY(diopiNeg) UNARY(diopiSqrt) UNARY(diopiFloor) UNARY(diopiExp) UNARY(diopiLog) UNARY(diopiSin)
UNARY(diopiCos) UNARY(diopiTanh) UNARY(diopiErf) UNARY(diopiSigmoid) UNARY(diopiSilu) UNARY(diopiBitwiseNot)
BINARY(diopiMaximum) BINARY(diopiMinimum) BINARY(diopiPowTensor) BINARY(diopiBitwiseAnd) BINARY(diopiBitwiseOr)
BINARY(diopiEq) BINARY(diopiNe) BINARY(diopiLt) BINARY(diopiLe) BINARY(diopiGt) BINARY(diopiGe) BINARY(diopiBmm)

Status diopiDiv(Context context, Output out, Input x, Input y, Rounding rounding) { FORWARD(out, x, y, rounding); }
// clang-format on
Status diopiWhere(Context context, Output out, Input condition, Input x, Input y) { FORWARD(out, condition, x, y); }
Status diopiArange(Context context, Output out, Scalar from, Scalar to, Scalar step) { FORWARD(out, from, to, step); }
Status diopiSum(Context context, Output out, Input x, Sizes axes) { FORWARD(out, x, axes); }
Status diopiProd(Context context, Output out, Input x, const Int* axis) { FORWARD(out, x, axis); }
Status diopiAny(Context context, Output out, Input x, const Int* axis) { FORWARD(out, x, axis); }
Status diopiAll(Context context, Output out, Input x, const Int* axis) { FORWARD(out, x, axis); }
Status diopiMax(Context context, Output out, Output indices, Input x, Int axis) { FORWARD(out, indices, x, axis); }
Status diopiMin(Context context, Output out, Output indices, Input x, Int axis) { FORWARD(out, indices, x, axis); }
Status diopiCumsum(Context context, Output out, Input x, Int axis) { FORWARD(out, x, axis); }
Status diopiSoftmax(Context context, Output out, Input x, Int axis) { FORWARD(out, x, axis); }
Status diopiLogSoftmax(Context context, Output out, Input x, Int axis) { FORWARD(out, x, axis); }
Status diopiGather(Context context, Output out, Input x, Int axis, Input index) { FORWARD(out, x, axis, index); }

Status diopiScatterInp(Context context, InOut x, Int axis, Input updates, Input index, Text reduce) {
  insist(Facts(updates).type != TypeCode::int64, "int64 would be narrowed");
  FORWARD(x, axis, updates, index, reduce);
}

Status diopiNorm(Context context, Output out, Input x, Scalar order, Sizes axes) {
  const double p = order->type == TypeCode::float64 ? order->real : order->integer;
  insist(p == 0 || p == 1 || p == 2 || p == 3, "the order must be 0, 1, 2 or 3");
  insist(Facts(out).shape.size() + axes.count == Facts(x).shape.size(), "a norm never keeps its axes");
  FORWARD(out, x, order, axes);
}

Status diopiRotaryEmbedding(Context context, Output out, Input x, Input cos, Input sin, bool conj, bool interleaved) {
  // The real one gives a status for the first two, which would not show that the profile had missed them.
  insist(!interleaved, "rotary is never interleaved");
  insist(Facts(x).shape.size() <= 4, "rotary takes at most 4 axes");
  insist(Facts(x).shape.back() == 2 * Facts(cos).shape.back(), "x must be twice as wide as the tables");
  insist(Facts(x).type == TypeCode::float32, "a half type would be rounded at every step");
  const Facts facts(x);
  const Sizes shape{facts.shape.data(), std::ssize(facts.shape)};
  Output temporary = nullptr;
  diopiRequireTensor(context, &temporary, &shape, nullptr, facts.type, Place::device);
  insist(temporary != nullptr, "a temporary was refused");
  FORWARD(out, x, cos, sin, conj, interleaved);
}

Status diopiRMSNorm(Context context, Output out, Output scale, Input x, Sizes shape, Input weight, Input bias,
                    double eps) {
  insist(shape.count == 1 && shape.values[0] == Facts(x).shape.back(), "only the last axis is normalised");
  insist(weight != nullptr && Facts(scale).type == TypeCode::float32, "it needs a weight, and a float32 scale");
  FORWARD(out, scale, x, shape, weight, bias, eps);
}

Status diopiLayerNorm(Context context, Output out, Output mean, Output scale, Input x, Input weight, Input bias,
                      Sizes shape, double eps) {
  FORWARD(out, mean, scale, x, weight, bias, shape, eps);
}
}
}  // namespace onefold::diopi
