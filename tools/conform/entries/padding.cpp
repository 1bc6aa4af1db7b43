#include "onefold/ops/padding.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_padding_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
