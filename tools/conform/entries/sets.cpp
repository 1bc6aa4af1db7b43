#include "onefold/ops/sets.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_sets_entries(std::vector<Entry>& table) {
  const Shapes one = alike({small});
  table.insert(table.end(), {
    {"isin", [](X x) { return isin(x[0], x[1], false, x.out); }, by_vector, exact},
    {"unique_values", [](X x) { return unique_values(x[0], x.out); }, one, exact},
    {"unique_counts", [](X x) { return unique_counts(x[0]).counts; }, one, view},
    {"unique_inverse", [](X x) { return unique_inverse(x[0]).inverse_indices; }, one, view},
    {"unique_all", [](X x) { return unique_all(x[0]).indices; }, one, view},
  });
}
// clang-format on

}  // namespace onefold::conform
