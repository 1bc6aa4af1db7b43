#include "onefold/ops/linalg.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands matrices(const Dims& s) { return {{s}, {ending(s, {last(s), 19})}}; }

Operands layer(const Dims& s) { return {{s}, {{19, last(s)}}, {{19}}}; }

}  // namespace

// clang-format off
void add_linalg_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"matmul:matrices", [](X x) { return matmul(x[0], x[1], x.out); }, matrices, summed},
    {"matmul:vector", [](X x) { return matmul(x[0], x[1], x.out); }, by_vector, summed},
    {"vecdot", [](X x) { return vecdot(x[0], x[1], -1, x.out); }, alike({small, small}), summed},
    {"linear", [](X x) { return linear(x[0], x[1], x[2], x.out); }, layer, summed},
  });
}
// clang-format on

}  // namespace onefold::conform
