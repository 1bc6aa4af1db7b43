#include "onefold/ops/sets.h"

#include "listing.h"
#include "named_tuple.h"

namespace onefold::python {
namespace {

NamedTuple<const_name("UniqueAllResult")> named_unique_all(const Tensor& x) {
  const auto [values, indices, inverse_indices, counts] = unique_all(x);
  return {{values, indices, inverse_indices, counts}};
}

NamedTuple<const_name("UniqueCountsResult")> named_unique_counts(const Tensor& x) {
  const auto [values, counts] = unique_counts(x);
  return {{values, counts}};
}

NamedTuple<const_name("UniqueInverseResult")> named_unique_inverse(const Tensor& x) {
  const auto [values, inverse_indices] = unique_inverse(x);
  return {{values, inverse_indices}};
}

}  // namespace

void bind_sets(nb::module_& m) {
  define(m, "isin", isin, "x1"_a, "x2"_a, keywords, "invert"_a = false, out(),
         "Whether each element of x1 equals any of x2, or with invert, none. NaN equals nothing.");
  define(m, "unique_values", unique_values, "x"_a, keywords, out(),
         "The distinct elements, as an ascending vector. Complex ones go by their real parts first.\n\n"
         "0 is the same as -0, and each NaN is distinct. A value, and its gradient, belong to its first occurrence.\n"
         "The length depends on data, so the call waits for the device, and is an error under compile and vmap.");
  define(m, "unique_counts", named_unique_counts, "x"_a,
         "(values, counts): unique_values(x), and how often each occurs, as int64.");
  define(m, "unique_inverse", named_unique_inverse, "x"_a,
         "(values, inverse_indices): unique_values(x), and in the shape of x, each element's int64 position there.");
  define(m, "unique_all", named_unique_all, "x"_a,
         "(values, indices, inverse_indices, counts), as from unique_inverse and unique_counts.\n\n"
         "indices holds the position at which each value first occurs in the flattened tensor.");
}

}  // namespace onefold::python
