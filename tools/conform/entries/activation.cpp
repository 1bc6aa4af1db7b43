#include "onefold/ops/activation.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_activation_entries(std::vector<Entry>& table) {
  const Shapes one = alike({small});
  using A = const Axes&;
  table.insert(table.end(), {
    unary("relu", relu, small, each_extreme),
    unary("sigmoid", sigmoid, small, each_rounded),
    unary("softplus", softplus, small, each_rounded),
    unary("silu", silu, small, each_rounded),
    {"gelu:none", [](X x) { return gelu(x[0], "none", x.out); }, alike({small}), {.ulps = 32, .elementwise = true}},
    {"gelu:tanh", [](X x) { return gelu(x[0], "tanh", x.out); }, alike({small}), {.ulps = 32, .elementwise = true}},
    {"softmax:last", [](X x) { return softmax(x[0], -1, x.out); }, one, rounded},
    {"softmax:first", [](X x) { return softmax(x[0], 0, x.out); }, one, rounded},
    {"log_softmax", [](X x) { return log_softmax(x[0], -1, x.out); }, one, cancelling},
  });
  add_reduction(table, "logsumexp", [](X x, A a) { return logsumexp(x[0], a, false, x.out); }, small, cancelling);
}
// clang-format on

}  // namespace onefold::conform
