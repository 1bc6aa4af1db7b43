#include "onefold/ops/normalization.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands affine(const Dims& s) { return {{s}, {{last(s)}}, {{last(s)}}}; }

}  // namespace

// clang-format off
void add_normalization_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"rms_norm", [](X x) { return rms_norm(x[0], x[1], 1e-6, x.out); }, by_vector, norm},
    {"layer_norm", [](X x) { return layer_norm(x[0], x[1], x[2], 1e-5, x.out); }, affine, normalized},
  });
}
// clang-format on

}  // namespace onefold::conform
