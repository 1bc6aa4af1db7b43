#include "onefold/ops/sets.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_sets_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
