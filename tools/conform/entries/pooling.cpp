#include "onefold/ops/pooling.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_pooling_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
