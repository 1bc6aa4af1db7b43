#include "onefold/ops/searching.h"

#include "onefold/ops/sorting.h"
#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_searching_entries(std::vector<Entry>& table) {
  const Shapes sparse = alike({{.zeros = 0.5}});
  table.insert(table.end(), {
    {"nonzero", [](X x) { return nonzero(x[0]).front(); }, sparse, view},
    {"count_nonzero", [](X x) { return count_nonzero(x[0], -1, false, x.out); }, sparse, exact},
    {"searchsorted", [](X x) { return searchsorted(sort(x[1]), x[0], "right", {}, x.out); }, by_vector, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
