#include "onefold/ops/complex.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_complex_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
