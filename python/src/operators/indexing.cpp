#include "onefold/ops/indexing.h"

#include "listing.h"

namespace onefold::python {

void bind_indexing(nb::module_& m) {
  define(m, "take", take, "x"_a, "indices"_a, optional("axis"), keywords, out(),
         "The elements at these positions of the axis, or of the flattened tensor.");
  define(m, "take_along_axis", take_along_axis, "x"_a, "indices"_a, "axis"_a = -1, keywords, out(),
         "result[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The other axes broadcast.");
  define(m, "embedding", embedding, "input"_a, "weight"_a, optional("padding_idx"), keywords, out(),
         "The rows of weight that input names. An id outside [0, rows) is an error.\n\n"
         "No gradient reaches the row padding_idx, which may count from the end.");
  define(
      m, "one_hot", one_hot, "x"_a, "num_classes"_a = -1, keywords, out(),
      "A new last axis of int64 zeros, with 1 at the class that x names. One outside [0, num_classes) is an error.\n\n"
      "With -1 the axis ends at the largest class, so the call waits for the device, and is an error under compile\n"
      "and vmap.");
  define(
      m, "scatter", scatter, "x"_a, "axis"_a, "index"_a, "src"_a, keywords, out(),
      "A copy of x with result[i, index[i, j, k], k] = src[i, j, k], for axis 1.\n\n"
      "index has the rank of x, and is no larger on the other axes. src is a number, or at least as large as index,\n"
      "and is converted to the dtype of x. Negative positions count from the end. The last write to a place wins.");
  define(m, "scatter_add", scatter_add, "x"_a, "axis"_a, "index"_a, "src"_a, keywords, out(),
         "As scatter, but adds. The result has the dtype of x, and src must not be of a higher kind.");
  define(m, "scatter_reduce", scatter_reduce, "x"_a, "axis"_a, "index"_a, "src"_a, "reduce"_a, keywords,
         "include_self"_a = true, out(),
         "As scatter_add, but reduces by 'sum', 'prod', 'mean', 'amax' or 'amin'.\n\n"
         "With include_self, the element of x is among the terms. A place that no index names keeps its element. A\n"
         "mean of integers rounds down. In 'amax' and 'amin' NaN propagates, and ties share the gradient.");
  define(m, "index_add", index_add, "x"_a, "axis"_a, "index"_a, "source"_a, keywords, "alpha"_a = 1, out(),
         "A copy of x with result[:, index[j], :] += alpha * source[:, j, :], for axis 1.\n\n"
         "index is a vector, and a repeated position adds each time. source and alpha must not be of a higher kind\n"
         "than x.");
  define(m, "index_copy", index_copy, "x"_a, "axis"_a, "index"_a, "source"_a, keywords, out(),
         "A copy of x with result[:, index[j], :] = source[:, j, :], for axis 1. The last write to a place wins.");
  define(m, "index_fill", index_fill, "x"_a, "axis"_a, "index"_a, "value"_a, keywords, out(),
         "A copy of x with result[:, index[j], :] = value, for axis 1. value is a number or 0-D.");
  define(m, "index_put", index_put, "x"_a, "indices"_a, "values"_a, "accumulate"_a = false, keywords, out(),
         "A copy of x with result[*indices] = values. indices holds positions or masks for the first axes.\n\n"
         "With accumulate it adds, and a repeated position adds each time. Under compile and vmap, a mask must be the\n"
         "only index, and all that it picks must get the same value.");
  define(m, "masked_fill", masked_fill, "x"_a, "mask"_a, "value"_a, keywords, out(),
         "value, converted to the dtype of x, where the bool mask is true, and x elsewhere. All three broadcast.");
  define(m, "masked_scatter", masked_scatter, "x"_a, "mask"_a, "source"_a, keywords, out(),
         "x, with the elements of source in turn where the bool mask is true, both in row-major order.\n\n"
         "x and mask broadcast. source has any shape, and too few elements are an error.");
}

}  // namespace onefold::python
