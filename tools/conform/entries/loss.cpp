#include "onefold/ops/loss.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_loss_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
