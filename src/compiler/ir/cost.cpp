#include "compiler/ir/cost.h"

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

double estimate(const Scatter& scatter) {
  return 16 * elements_in(scatter.updates.layout) + (scatter.base ? elements_in(scatter.base->layout) : 0);
}

double estimate(const AlongAxis& along) {
  return elements_in(along.source.layout) * (along.primitive == Primitive::argsort ? 256 : 16);
}

double estimate(const Lapack& step) {
  return elements_in(step.operands.front().layout) * 16 * static_cast<double>(step.problem.rows) +
         elements_in(step.result.layout) * static_cast<double>(step.problem.rows);
}

/// A vendor's routine may be anything, a product included.
double estimate(const Call& call) {
  double elements = 0;
  for (const Argument& x : call.inputs) elements += elements_in(x.layout);
  for (const Argument& x : call.outputs) elements += elements_in(x.layout);
  return 64 * elements;
}

}  // namespace

double cost_of(const Step& step) {
  return std::visit([](const auto& kind) { return estimate(kind); }, step);
}

}  // namespace onefold
