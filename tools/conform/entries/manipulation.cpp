#include "onefold/ops/manipulation.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Dims rotated_axes(int rank) {
  Dims order;
  for (int axis = 1; axis <= rank; ++axis) order.push_back(axis % rank);
  return order;
}

Dims doubled(Dims shape) {
  shape.insert(0, 2);
  return shape;
}

Operands two_vectors(const Dims& s) { return {{{rows(s)}, wide}, {{last(s)}, wide}}; }

Operands with_counts(const Dims& s) { return {{s, wide}, {{first(s)}, {0, 3}, DType::int64}}; }

}  // namespace

// clang-format off
void add_manipulation_entries(std::vector<Entry>& table) {
  const Shapes one = alike({wide}), two = alike({wide, wide});
  table.insert(table.end(), {
    {"reshape", [](X x) { return reshape(x[0], {1, x[0].size()}); }, one, view},
    {"permute_dims", [](X x) { return permute_dims(x[0], rotated_axes(x[0].ndim())); }, one, view},
    {"matrix_transpose", [](X x) { return matrix_transpose(x[0]); }, one, view},
    {"moveaxis", [](X x) { return moveaxis(x[0], 0, -1); }, one, view},
    {"expand_dims", [](X x) { return expand_dims(x[0], -1); }, one, view},
    {"squeeze", [](X x) { return squeeze(x[0]); }, one, view},
    {"flip", [](X x) { return flip(x[0]); }, one, view},
    {"broadcast_to", [](X x) { return broadcast_to(x[0], doubled(x[0].shape())); }, one, view},
    {"unstack", [](X x) { return unstack(x[0]).back(); }, one, view},
    {"concat:first", [](X x) { return concat(x.operands, 0, x.out); }, two, exact},
    {"concat:last", [](X x) { return concat(x.operands, -1, x.out); }, two, exact},
    {"stack", [](X x) { return stack(x.operands, -1, x.out); }, two, exact},
    {"tril", [](X x) { return tril(x[0], 1, x.out); }, one, exact},
    {"triu", [](X x) { return triu(x[0], -1, x.out); }, one, exact},
    {"split", [](X x) { return split(x[0], 3, -1).back(); }, one, view},
    {"flatten", [](X x) { return flatten(x[0]); }, one, view},
    {"broadcast_arrays", [](X x) { return broadcast_arrays(x.operands).back(); }, by_vector, view},
    {"meshgrid", [](X x) { return meshgrid(x.operands).back(); }, two_vectors, view},
    {"repeat:number", [](X x) { return repeat(x[0], 3, -1, x.out); }, one, exact},
    {"repeat:counts", [](X x) { return repeat(x[0], x[1], 0, x.out); }, with_counts, exact},
    {"tile", [](X x) { return tile(x[0], {2, 3}, x.out); }, one, exact},
    {"roll", [](X x) { return roll(x[0], {3}, -1, x.out); }, one, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
