#include "onefold/ops/interpolation.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_interpolation_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
