#include "onefold/ops/sorting.h"

#include "listing.h"
#include "named_tuple.h"

namespace onefold::python {
namespace {

NamedTuple<const_name("TopKResult")> named_topk(const Tensor& x, std::int64_t k, std::int64_t axis, bool largest,
                                                bool sorted) {
  const auto [values, indices] = topk(x, k, axis, largest, sorted);
  return {{values, indices}};
}

}  // namespace

void bind_sorting(nb::module_& m) {
  define(m, "sort", sort, "x"_a, "axis"_a = -1, keywords, "descending"_a = false, "stable"_a = true, out(),
         "x in order along the axis. NaN counts as the largest, and equal elements always keep their order.");
  define(m, "argsort", argsort, "x"_a, "axis"_a = -1, keywords, "descending"_a = false, "stable"_a = true, out(),
         "The int64 positions from which sort takes its elements.");
  define(m, "topk", named_topk, "x"_a, "k"_a, "axis"_a = -1, "largest"_a = true, "sorted"_a = true,
         "(values, indices): the k largest elements along the axis, or the smallest, and their int64 positions.\n\n"
         "They are always in order. NaN counts as the largest, and of equal elements the first wins.");
}

}  // namespace onefold::python
