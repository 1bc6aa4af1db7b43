#include "onefold/ops/diag.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands a_vector(const Dims& s) { return {{s.empty() ? s : Dims{last(s) % 100}, wide}}; }

Operands a_matrix(const Dims& s) { return {{{rows(s), last(s)}, wide}}; }

}  // namespace

// clang-format off
void add_diag_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"diag:vector", [](X x) { return diag(x[0], 2, 1, x.out); }, a_vector, exact},
    {"diag:matrix", [](X x) { return diag(x[0], -1, 0, x.out); }, a_matrix, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
