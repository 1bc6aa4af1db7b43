#include "onefold/ops/reduction.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_reduction_entries(std::vector<Entry>& table) {
  using A = const Axes&;
  add_reduction(table, "sum", [](X x, A a) { return sum(x[0], a, false, {}, x.out); }, small, summed);
  add_reduction(table, "prod", [](X x, A a) { return prod(x[0], a, false, {}, x.out); }, near_one, {.ulps = 256});
  add_reduction(table, "mean", [](X x, A a) { return mean(x[0], a, true, x.out); }, small, summed);
  add_reduction(table, "var", [](X x, A a) { return var(x[0], a, false, 1, x.out); }, small, rounded);
  add_reduction(table, "std", [](X x, A a) { return onefold::std(x[0], a, false, 0, x.out); }, small, norm);
  add_reduction(table, "max", [](X x, A a) { return max(x[0], a, false, x.out); }, wide, extreme);
  add_reduction(table, "min", [](X x, A a) { return min(x[0], a, true, x.out); }, wide, extreme);
  add_reduction(table, "argmax", [](X x, A a) { return argmax(x[0], a, false, x.out); }, wide, exact);
  add_reduction(table, "argmin", [](X x, A a) { return argmin(x[0], a, true, x.out); }, wide, exact);
  add_reduction(table, "any", [](X x, A a) { return any(x[0], a, false, x.out); }, {.zeros = 0.9}, exact);
  add_reduction(table, "all", [](X x, A a) { return all(x[0], a, false, x.out); }, {.nonzero = true, .zeros = 0.1}, exact);
}
// clang-format on

}  // namespace onefold::conform
