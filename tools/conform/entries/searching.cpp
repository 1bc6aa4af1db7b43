#include "onefold/ops/searching.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_searching_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
