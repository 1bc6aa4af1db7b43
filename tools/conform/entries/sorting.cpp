#include "onefold/ops/sorting.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_sorting_entries(std::vector<Entry>& table) {
  const Shapes one = alike({small});
  table.insert(table.end(), {
    {"sort:last", [](X x) { return sort(x[0], -1, false, true, x.out); }, one, exact},
    {"sort:first", [](X x) { return sort(x[0], 0, true, true, x.out); }, one, exact},
    {"argsort:last", [](X x) { return argsort(x[0], -1, true, true, x.out); }, one, exact},
    {"argsort:first", [](X x) { return argsort(x[0], 0, false, true, x.out); }, one, exact},
    {"topk:values", [](X x) { return topk(x[0], std::min<std::int64_t>(3, last(x.shape))).values; }, one, view},
    {"topk:indices", [](X x) { return topk(x[0], std::min<std::int64_t>(2, first(x.shape)), 0, false).indices; }, one, view},
  });
}
// clang-format on

}  // namespace onefold::conform
