#include "onefold/ops/random.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands a_seed(const Dims&) { return {{{}, wide}}; }

}  // namespace

// clang-format off
void add_random_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"random_bits", [](X x) { return random_bits(x.shape, x[0], 0xfffffff0, x.out); }, a_seed, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
