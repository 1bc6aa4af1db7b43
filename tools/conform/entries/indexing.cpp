#include "onefold/ops/indexing.h"
#include "onefold/ops/creation.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands with_ids(const Dims& s) { return {{s, wide}, positions({2, 7}, first(s))}; }

Operands with_updates(const Dims& s) { return {{s, wide}, positions({9}, first(s)), {{last(s)}, wide}}; }

Operands along_last(const Dims& s) { return {{s, wide}, positions(s.empty() ? s : ending(s, {9}), last(s))}; }

Operands table_and_ids(const Dims& s) { return {{{11, 6}, wide}, positions(s, 11, false)}; }

Operands with_mask(const Dims& s) { return {{s, wide}, {s, unit, DType::bool_}}; }

Operands masked(const Dims& s) { return {{s, wide}, {s, unit, DType::bool_}, {{}, wide}}; }

Operands scattered(const Dims& s) {
  const Operand index = positions(s.empty() ? s : ending(s, {9}), last(s));
  return {{s}, index, {index.shape}};
}

Operands with_columns(const Dims& s) { return {{s, wide}, positions({9}, last(s))}; }

Operands with_slices(const Dims& s) {
  const Operand index = positions({9}, last(s));
  return {{s}, index, {ending(s, index.shape)}};
}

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
    {"assign:mask", assigned_at, masked, exact},
    {"index:mask", [](X x) { return index(x[0], {x[1]}); }, with_mask, view},
    {"index:slice", [](X x) { return index(x[0], {NewAxis{}, Ellipsis{}, Slice{.step = -2}}); }, one, view},
    {"index:positions", [](X x) { return index(x[0], {x[1]}); }, with_ids, view},
    {"take", [](X x) { return take(x[0], x[1], 0, x.out); }, with_ids, exact},
    {"take_along_axis", [](X x) { return take_along_axis(x[0], x[1], -1, x.out); }, along_last, exact},
    {"embedding", [](X x) { return embedding(x[1], x[0], std::nullopt, x.out); }, table_and_ids, exact},
    {"one_hot", [](X x) { return one_hot(x[0], 5, x.out); }, alike({{0, 4, false, 5}}), exact},
    {"scatter", [](X x) { return scatter(x[0], -1, x[1], x[2], x.out); }, scattered, exact},
    {"scatter_add", [](X x) { return scatter_add(x[0], -1, x[1], x[2], x.out); }, scattered, cancelling},
    {"index_add", [](X x) { return index_add(x[0], -1, x[1], x[2], 2, x.out); }, with_slices, cancelling},
    {"index_copy", [](X x) { return index_copy(x[0], -1, x[1], x[2], x.out); }, with_slices, exact},
    {"index_fill", [](X x) { return index_fill(x[0], -1, x[1], 1, x.out); }, with_columns, exact},
    {"index_put", [](X x) { return index_put(x[0], {x[1]}, x[2], true, x.out); }, with_updates, cancelling},
    {"masked_fill", [](X x) { return masked_fill(x[0], x[1], x[2], x.out); }, masked, exact},
  });
  for (const char* reduce : {"prod", "mean", "amax", "amin"}) {
    const auto call = [=](X x) { return scatter_reduce(x[0], -1, x[1], x[2], reduce, true, x.out); };
    table.push_back({text("scatter_reduce:", reduce), call, scattered, cancelling});
  }
  const auto with_a_mask = [](const Dims& s) { return Operands{{s, wide}, {s, small, DType::bool_}, {s, wide}}; };
  table.push_back({"masked_scatter", [](X x) { return masked_scatter(x[0], x[1], x[2], x.out); }, with_a_mask, exact});
}
// clang-format on

}  // namespace onefold::conform
