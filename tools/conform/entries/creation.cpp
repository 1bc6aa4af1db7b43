#include "onefold/ops/creation.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_creation_entries(std::vector<Entry>& table) {
  const Shapes none = alike({}), one = alike({wide});
  table.insert(table.end(), {
    {"asarray", [](X x) { return asarray(x[0], std::nullopt, true); }, one, view},
    {"empty", [](X x) { return empty(x.shape, x.dtype); }, none, unset},
    {"empty_like", [](X x) { return empty_like(x[0]); }, one, unset},
    {"zeros", [](X x) { return zeros(x.shape, x.dtype, x.out); }, none, exact},
    {"zeros_like", [](X x) { return zeros_like(x[0], {}, x.out); }, one, exact},
    {"ones", [](X x) { return ones(x.shape, x.dtype, x.out); }, none, exact},
    {"ones_like", [](X x) { return ones_like(x[0], {}, x.out); }, one, exact},
    {"full", [](X x) { return full(x.shape, 7, x.dtype, x.out); }, none, exact},
    {"full_like", [](X x) { return full_like(x[0], 7, {}, x.out); }, one, exact},
    {"arange", [](X x) { return arange(3, 3 + 2 * last(x.shape), 2, x.dtype, x.out); }, none, exact},
    {"linspace", [](X x) { return linspace(1, 3.5, last(x.shape), x.dtype, true, x.out); }, none, {.ulps = 4}},
    {"eye", [](X x) { return eye(rows(x.shape), last(x.shape), 1, x.dtype, x.out); }, none, exact},
    unary("copy", copy, wide, each),
    {"stop_gradient", [](X x) { return stop_gradient(x[0]); }, one, view},
  });
  for (const DType to : all_dtypes) {
    table.push_back({text("astype:", to), [=](X x) { return astype(x[0], to, true, x.out); }, alike({wide}), each});
  }
}
// clang-format on

}  // namespace onefold::conform
