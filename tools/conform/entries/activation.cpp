#include "onefold/ops/activation.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands halves(const Dims& s) { return {{ending(s, {2 * last(s)})}}; }
Operands by_channel(const Dims& s) { return {{s}, {{s.size() > 1 ? s[1] : 1}, unit}}; }

}  // namespace

// clang-format off
void add_activation_entries(std::vector<Entry>& table) {
  const Shapes one = alike({small});
  using A = const Axes&;
  table.insert(table.end(), {
    unary("relu", relu, small, each_extreme),
    unary("relu6", relu6, {-4, 9}, each_extreme),
    {"leaky_relu", [](X x) { return leaky_relu(x[0], 0.2, x.out); }, one, each},
    {"prelu", [](X x) { return prelu(x[0], x[1], x.out); }, by_channel, exact},
    {"elu", [](X x) { return elu(x[0], 1.5, x.out); }, one, each_rounded},
    {"celu", [](X x) { return celu(x[0], 1.5, x.out); }, one, each_rounded},
    unary("selu", selu, small, each_rounded),
    {"hardtanh", [](X x) { return hardtanh(x[0], -1, 2, x.out); }, one, each},
    unary("hardsigmoid", hardsigmoid, small, each_rounded),
    unary("hardswish", hardswish, small, each_rounded),
    {"hardshrink", [](X x) { return hardshrink(x[0], 1, x.out); }, one, each},
    {"softshrink", [](X x) { return softshrink(x[0], 1, x.out); }, one, each},
    {"threshold", [](X x) { return threshold(x[0], 1, -7, x.out); }, one, each},
    unary("sigmoid", sigmoid, small, each_rounded),
    unary("logsigmoid", logsigmoid, small, each_rounded),
    {"softplus:plain", [](X x) { return softplus(x[0], 1, {}, x.out); }, one, each_rounded},
    {"softplus:threshold", [](X x) { return softplus(x[0], 2, 5, x.out); }, one, each_rounded},
    unary("softsign", softsign, small, each_rounded),
    unary("tanhshrink", tanhshrink, small, each_rounded),
    unary("mish", mish, small, {.ulps = 16, .elementwise = true}),
    {"glu", [](X x) { return glu(x[0], -1, x.out); }, halves, {.ulps = 8}},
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
