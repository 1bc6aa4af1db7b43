#include "onefold/ops/loss.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

constexpr Values probability{0, 1};
constexpr Values uncertain{0.0625, 0.9375};

/// Scores, class indices and class weights.
Operands labelled(const Dims& s) {
  const int axis = s.size() > 1 ? 1 : 0;
  const std::int64_t classes = s.empty() ? 1 : s[axis];
  Dims others = s;
  if (!s.empty()) others.erase(axis);
  return {{s}, positions(others, classes, false), {{classes}, {0.5, 2}}};
}

Operands paired_rows(const Dims& s) {
  Dims others = s;
  if (!s.empty()) others.erase(s.size() - 1);
  return {{s, above_zero}, {s}, {others, unit, DType::int32}};
}

}  // namespace

// clang-format off
void add_loss_entries(std::vector<Entry>& table) {
  const Shapes two = alike({small, small});
  table.insert(table.end(), {
    {"cross_entropy:indices", [](X x) { return cross_entropy(x[0], x[1], {}, -100, "mean", 0, x.out); }, labelled, cancelling},
    {"cross_entropy:smoothed", [](X x) { return cross_entropy(x[0], x[1], x[2], 1, "none", 0.125, x.out); }, labelled, cancelling},
    {"cross_entropy:probabilities", [](X x) { return cross_entropy(x[0], x[1], {}, -100, "none", 0, x.out); }, alike({small, probability}), {.ulps = 32, .scale = Scale::largest}},
    {"nll_loss", [](X x) { return nll_loss(x[0], x[1], x[2], 1, "none", x.out); }, labelled, cancelling},
    {"mse_loss", [](X x) { return mse_loss(x[0], x[1], "mean", x.out); }, two, rounded},
    {"l1_loss", [](X x) { return l1_loss(x[0], x[1], "sum", x.out); }, two, rounded},
    {"smooth_l1_loss", [](X x) { return smooth_l1_loss(x[0], x[1], "none", 1.5, x.out); }, two, rounded},
    {"huber_loss", [](X x) { return huber_loss(x[0], x[1], "mean", 1.5, x.out); }, two, rounded},
    {"binary_cross_entropy", [](X x) { return binary_cross_entropy(x[0], x[1], {}, "none", x.out); }, alike({uncertain, probability}), cancelling},
    {"binary_cross_entropy_with_logits", [](X x) { return binary_cross_entropy_with_logits(x[0], x[1], {}, "none", 2, x.out); }, alike({small, probability}), cancelling},
    {"kl_div", [](X x) { return kl_div(x[0], x[1], "none", false, x.out); }, alike({small, probability}), cancelling},
    {"poisson_nll_loss", [](X x) { return poisson_nll_loss(x[0], x[1], true, true, 1e-8, "none", x.out); }, alike({small, above_zero}), cancelling},
    {"gaussian_nll_loss", [](X x) { return gaussian_nll_loss(x[0], x[1], x[2], false, 1e-6, "none", x.out); }, alike({small, small, above_zero}), cancelling},
    {"margin_ranking_loss", [](X x) { return margin_ranking_loss(x[0], x[1], -1, 0.5, "none", x.out); }, two, cancelling},
    {"cosine_embedding_loss", [](X x) { return cosine_embedding_loss(x[0], x[1], x[2], -0.3, "none", x.out); }, paired_rows, cancelling},
    {"triplet_margin_loss", [](X x) { return triplet_margin_loss(x[0], x[1], x[2], 0.7, 2, 1e-6, false, "none", x.out); }, alike({unit, small, unit}), cancelling},
    {"sigmoid_focal_loss", [](X x) { return sigmoid_focal_loss(x[0], x[1], 0.25, 2, "none", x.out); }, alike({small, {0, 1}}), cancelling},
  });
}
// clang-format on

}  // namespace onefold::conform
