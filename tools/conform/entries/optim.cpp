#include "onefold/ops/optim.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_optim_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
