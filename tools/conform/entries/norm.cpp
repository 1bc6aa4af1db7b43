#include "onefold/ops/norm.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_norm_entries(std::vector<Entry>& table) {
  using A = const Axes&;
  add_reduction(table, "vector_norm", [](X x, A a) { return linalg::vector_norm(x[0], a, false, 2, x.out); }, small, norm);
  for (const double p : {0.0, 1.0, 2.5, -1.0, infinity, -infinity}) {
    table.push_back({text("p_norm:", p), [=](X x) { return p_norm(x[0], p, -1, 0, false, false, x.out); }, alike({small}), norm});
  }
  const auto two_matrices = [](const Dims& s) { return Operands{{{rows(s), last(s)}}, {{3, last(s)}}}; };
  table.push_back({"cdist", [](X x) { return cdist(x[0], x[1], 2, x.out); }, two_matrices, norm});
}
// clang-format on

}  // namespace onefold::conform
