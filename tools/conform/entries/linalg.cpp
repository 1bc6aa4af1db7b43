#include "onefold/ops/linalg.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands matrices(const Dims& s) { return {{s}, {ending(s, {last(s), 19})}}; }

Operands layer(const Dims& s) { return {{s}, {{19, last(s)}}, {{19}}}; }

Operands triples(const Dims& s) { return {{ending(s, {3})}, {{3}}}; }

Operands vectors(const Dims& s) { return {{{rows(s)}}, {{last(s)}}}; }

}  // namespace

// clang-format off
void add_linalg_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"matmul:matrices", [](X x) { return matmul(x[0], x[1], x.out); }, matrices, summed},
    {"matmul:vector", [](X x) { return matmul(x[0], x[1], x.out); }, by_vector, summed},
    {"vecdot", [](X x) { return vecdot(x[0], x[1], -1, x.out); }, alike({small, small}), summed},
    {"linear", [](X x) { return linear(x[0], x[1], x[2], x.out); }, layer, summed},
    {"cross", [](X x) { return linalg::cross(x[0], x[1], -1, x.out); }, triples, cancelling},
    {"outer", [](X x) { return linalg::outer(x[0], x[1], x.out); }, vectors, rounded},
    {"diagonal", [](X x) { return linalg::diagonal(x[0], 1, x.out); }, alike({wide}), exact},
    {"trace", [](X x) { return linalg::trace(x[0], -1, std::nullopt, x.out); }, alike({small}), summed},
  });
}
// clang-format on

}  // namespace onefold::conform
