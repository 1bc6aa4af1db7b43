#include "onefold/ops/factorization.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_factorization_entries(std::vector<Entry>& /*table*/) {
}
// clang-format on

}  // namespace onefold::conform
