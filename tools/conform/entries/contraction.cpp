#include "onefold/ops/contraction.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands with_matrix(const Dims& s) { return {{s}, {{7, last(s)}}}; }

Operands chain(const Dims& s) { return {{s}, {{last(s), 3, 3}}, {{3, 5}}}; }

}  // namespace

// clang-format off
void add_contraction_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"tensordot", [](X x) { return tensordot(x[0], x[1], {{-1}, {1}}, x.out); }, with_matrix, summed},
    {"einsum", [](X x) { return einsum("...i,ijj,jk->k...", x.operands, x.out); }, chain, summed},
  });
}
// clang-format on

}  // namespace onefold::conform
