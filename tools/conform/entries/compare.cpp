#include "onefold/ops/compare.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_compare_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    aligned("equal", equal, small, small, each),
    aligned("not_equal", not_equal, small, small, each),
    aligned("less", less, small, small, each),
    aligned("less_equal", less_equal, small, small, each),
    aligned("greater", greater, small, small, each),
    aligned("greater_equal", greater_equal, small, small, each),
  });
}
// clang-format on

}  // namespace onefold::conform
