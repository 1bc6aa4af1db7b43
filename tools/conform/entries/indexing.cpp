#include "onefold/ops/indexing.h"
#include "onefold/ops/creation.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands with_ids(const Dims& s) { return {{s, wide}, positions({2, 7}, first(s))}; }

Operands with_updates(const Dims& s) { return {{s, wide}, positions({9}, first(s)), {{last(s)}, wide}}; }

Operands along_last(const Dims& s) { return {{s, wide}, positions(s.empty() ? s : ending(s, {9}), last(s))}; }

Operands table_and_ids(const Dims& s) { return {{{11, 6}, wide}, positions(s, 11, false)}; }

Tensor assigned(X x) {
  Tensor destination = x.out.tensor != nullptr ? *x.out.tensor : empty_like(x[0]);
  assign(destination, x[0]);
  return destination;
}

Tensor assigned_at(X x) {
  Tensor destination = copy(x[0], x.out);
  assign(destination, {x[1]}, x[2]);
  return destination;
}

}  // namespace

// clang-format off
void add_indexing_entries(std::vector<Entry>& table) {
  const Shapes one = alike({wide});
  table.insert(table.end(), {
    {"assign:whole", assigned, one, exact},
    {"assign:positions", assigned_at, with_updates, exact},
    {"index:slice", [](X x) { return index(x[0], {NewAxis{}, Ellipsis{}, Slice{.step = -2}}); }, one, view},
    {"index:positions", [](X x) { return index(x[0], {x[1]}); }, with_ids, view},
    {"take", [](X x) { return take(x[0], x[1], 0, x.out); }, with_ids, exact},
    {"take_along_axis", [](X x) { return take_along_axis(x[0], x[1], -1, x.out); }, along_last, exact},
    {"embedding", [](X x) { return embedding(x[1], x[0], x.out); }, table_and_ids, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
