#include "onefold/ops/convolution.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_convolution_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
