#include "onefold/ops/optim.h"

#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "vocabulary.h"

namespace onefold::conform {
namespace {

/// `step` writes to copies of the operands, which are then the result.
template <class Step>
Entry updating(const char* name, const std::vector<Values>& ranges, Step step) {
  const auto call = [step](X x) {
    Tensors copies;
    for (const Tensor& operand : x.operands) copies.push_back(copy(stop_gradient(operand)));
    step(copies);
    return stack(copies, 0, x.out);
  };
  return {name, call, alike(ranges), cancelling};
}

}  // namespace

// clang-format off
void add_optim_entries(std::vector<Entry>& table) {
  using T = const Tensors&;
  table.insert(table.end(), {
    updating("sgd", {small, small, small}, [](T x) { optim::sgd(x[0], x[1], x[2], 3, 0.5, 0.9, 0, 0.1, true); }),
    updating("adam", {small, small, small, above_zero}, [](T x) { optim::adam(x[0], x[1], x[2], x[3], 3, 0.5, 0.9, 0.999, 1e-8, 0.1); }),
    updating("adamw", {small, small, small, above_zero}, [](T x) { optim::adamw(x[0], x[1], x[2], x[3], 3, 0.5); }),
    updating("clip_grad_norm", {wide, small}, [](T x) { optim::clip_grad_norm(x, 50); }),
    updating("amsgrad", {small, small, small, above_zero, above_zero}, [](T x) { optim::amsgrad(x[0], x[1], x[2], x[3], x[4], 3, 0.5); }),
    updating("adadelta", {small, small, above_zero, above_zero}, [](T x) { optim::adadelta(x[0], x[1], x[2], x[3]); }),
    updating("rmsprop", {small, small, above_zero, small}, [](T x) { optim::rmsprop(x[0], x[1], x[2], {}, x[3], 0.5, 0.9, 1e-8, 0.1, 0.9); }),
  });
}
// clang-format on

}  // namespace onefold::conform
