#include "compiler/ir/cost.h"

#include "compiler/ir/control_flow.h"
#include "compiler/ir/loop.h"

namespace onefold {
namespace {

double elements_in(const Layout& layout) { return static_cast<double>(layout.shape.product()); }

double estimate(const Kernel& kernel) {
  double cost = 0;
  for (const Instruction& instruction : kernel.code) cost += instruction.cost();
  return static_cast<double>(kernel.extents.product()) * cost;
}

double estimate(const Matmul& product) {
  return elements_in(product.result.layout) * static_cast<double>(product.a.layout.shape.back()) / 2;
}

double estimate(const Contraction& contraction) {
  double products = 1;  // as integers, they could overflow
  double sums = 1;
  for (int axis = 0; axis < contraction.extents().size(); ++axis) {
    const auto extent = static_cast<double>(contraction.extents()[axis]);
    products *= extent;
    sums *= contraction.is_summed(axis) ? 1 : extent;
  }
  double cost = 0;
  for (const Instruction& instruction : contraction.epilogue.code) cost += instruction.cost();
  return products / 2 + sums * cost;
}

double estimate(const Scatter& scatter) { return 4 * elements_in(scatter.updates.layout); }

double estimate(const AlongAxis& along) { return 32 * elements_in(along.source.layout); }

double estimate(const Lapack& step) {
  constexpr double cost_of_a_call = 2000;
  const LapackProblem& problem = step.problem;
  const auto [least, most] = std::minmax(problem.rows, problem.columns);
  const auto side = static_cast<double>(problem.solves() ? problem.rows : least);
  const bool iterates = problem.routine == LapackRoutine::eigh || problem.routine == LapackRoutine::eig ||
                        problem.routine == LapackRoutine::svd || problem.routine == LapackRoutine::exponential;
  const auto items = static_cast<double>(without_last(step.result.layout.shape, 1).product());
  return items * (cost_of_a_call + side * side * static_cast<double>(most)) * (iterates ? 8 : 1);
}

/// A vendor's routine may be anything, a product included.
double estimate(const Call& call) {
  double elements = 0;
  for (const Argument& x : call.inputs) elements += elements_in(x.layout);
  for (const Argument& x : call.outputs) elements += elements_in(x.layout);
  return 64 * elements;
}

double estimate(const Loop& loop) {
  double cost = 0;
  for (std::size_t i = 0; i < loop.bodies.size(); ++i) {
    for (const Step& step : loop.bodies[i]->work.steps)
      cost += static_cast<double>(cost_of(step)) * static_cast<double>(loop.form->bodies[i].tile_count);
  }
  return cost;
}

double estimate(const ControlFlow& step) {
  return static_cast<double>(cost_of_a_turn(*step.code)) * static_cast<double>(step.code->form.length);
}

}  // namespace

std::int64_t cost_of(const Step& step) {
  constexpr double most = 0x1p52;  // so that sums of costs do not overflow
  return static_cast<std::int64_t>(std::min(std::visit([](const auto& kind) { return estimate(kind); }, step), most));
}

}  // namespace onefold
