#include "onefold/ops/cumulative.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

/// In a longer row, products of complex numbers near 1 + i would overflow.
Operands short_rows(const Dims& s) { return {{s.empty() ? s : ending(s, {last(s) % 200}), near_one}}; }

}  // namespace

// clang-format off
void add_cumulative_entries(std::vector<Entry>& table) {
  const Shapes one = alike({small});
  table.insert(table.end(), {
    {"cumulative_sum:last", [](X x) { return cumulative_sum(x[0], -1, {}, false, x.out); }, one, summed},
    {"cumulative_sum:first", [](X x) { return cumulative_sum(x[0], 0, {}, true, x.out); }, one, summed},
    {"cumulative_prod:last", [](X x) { return cumulative_prod(x[0], -1, {}, false, x.out); }, short_rows, {.ulps = 256}},
    {"cumulative_prod:first", [](X x) { return cumulative_prod(x[0], 0, {}, true, x.out); }, one, rounded},
    {"diff", [](X x) { return diff(x[0], 1, -1, 1, {}, x.out); }, one, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
