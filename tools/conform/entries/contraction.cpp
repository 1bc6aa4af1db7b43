#include "onefold/ops/contraction.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_contraction_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
