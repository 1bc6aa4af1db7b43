// Optimiser steps. Each writes its parameter and state in place.

#include "onefold/ops/optim.h"

#include <cmath>

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/norm.h"

namespace onefold::diopi {
namespace {

/// Without a buffer, this is the first step.
void descend(X param, X gradient, X buffer, double rate, double momentum, double dampening, double decay,
             bool nesterov) {
  const bool starts = momentum != 0 && !buffer.defined();
  const Tensor state = starts ? zeros_like(param) : momentum != 0 ? buffer : Tensor();
  optim::sgd(param, gradient, state, starts ? 1 : Tensor(), rate, momentum, dampening, decay, nesterov);
}

template <bool Decoupled>
void adam_step(X param, X gradient, X average, X squares, X largest, X rate, X beta1, X beta2, X eps, X decay, X step,
               bool amsgrad) {
  if (amsgrad) {
    optim::amsgrad(param, gradient, average, squares, largest, step, rate, beta1, beta2, eps, decay, Decoupled);
  } else {
    (Decoupled ? optim::adamw : optim::adam)(param, gradient, average, squares, step, rate, beta1, beta2, eps, decay);
  }
}

/// One plan for the whole list, so that a fault in its last tensor leaves the first as it was.
Tensors adamw_steps(const Tensors& params, const Tensors& gradients, const Tensors& averages, const Tensors& squares,
                    const Tensors& largest, const Tensors& steps, const Rate& rate, double beta1, double beta2,
                    double eps, const Rate& decay, bool amsgrad, bool maximizes) {
  Tensors next;
  for (const Tensors* list : {&params, &averages, &squares, &largest}) {
    for (X x : *list) next.push_back(x.defined() ? copy(x) : x);
  }
  const std::size_t count = params.size();
  for (std::size_t i = 0; i < count; ++i) {
    adam_step<true>(next[i], maximizes ? -gradients[i] : gradients[i], next[count + i], next[2 * count + i],
                    next[3 * count + i], rate, beta1, beta2, eps, decay, reshape(steps[i], {}), amsgrad);
  }
  return next;
}

void rmsprop_step(X param, X gradient, X squares, X average, X buffer, X rate, X alpha, X eps, X decay, double momentum,
                  bool centered) {
  check(!centered || average.defined(), ErrorKind::value, "the gradient's average is needed to centre, got null");
  optim::rmsprop(param, gradient, squares, centered ? average : Tensor(), momentum != 0 ? buffer : Tensor(), rate,
                 alpha, eps, decay, momentum);
}

void clip_norm(void* result, const Tensors& gradients, X limit, double p, bool refuses_nonfinite) {
  if (refuses_nonfinite) {
    Tensors norms{zeros({})};
    for (X x : gradients) {
      if (x.size() > 0) norms.push_back(linalg::vector_norm(at_least_single(x), all_axes, false, p));
    }
    const auto norm = linalg::vector_norm(stack(norms), all_axes, false, p).item<double>();
    check(std::isfinite(norm), ErrorKind::value, "the norm of the gradients must be finite, got ", norm);
  }
  *static_cast<double*>(result) = optim::clip_grad_norm(gradients, limit, p).item<double>();
}

}  // namespace

DIOPI_EAGER(Sgd, 8, descend);
DIOPI_EAGER(Adam, 12, adam_step<false>);
DIOPI_EAGER(AdamW, 12, adam_step<true>);
DIOPI(FusedAdamW, 14, adamw_steps);
DIOPI_EAGER(Adadelta, 8, optim::adadelta);
DIOPI_EAGER(Rmsprop, 11, rmsprop_step);
DIOPI_EAGER(ClipGradNorm, 6, clip_norm);

}  // namespace onefold::diopi
