#include "onefold/ops/sorting.h"

#include "onefold/ops/creation.h"
#include "ops/broadcasting.h"
#include "ops/shapes.h"

namespace onefold {

using namespace ops;

Tensor argsort(const Tensor& x, std::int64_t axis, bool descending, bool /*stable*/, Out out) {
  static const Composite op("argsort", [](const Tensor& x, std::int64_t axis, bool descending) {
    const Dims axes = single_axis(x, axis);
    return axes.empty() ? zeros({}, DType::int64) : primitive::argsort(x, static_cast<int>(axes[0]), descending);
  });
  return op(x, axis, descending, out);
}

Tensor sort(const Tensor& x, std::int64_t axis, bool descending, bool /*stable*/, Out out) {
  static const Composite op("sort", [](const Tensor& x, std::int64_t axis, bool descending) {
    const Dims axes = single_axis(x, axis);
    if (axes.empty()) return convert(x, Domain::any);
    return primitive::gather(x, argsort(x, axis, descending), static_cast<int>(axes[0]));
  });
  return op(x, axis, descending, out);
}

}  // namespace onefold
