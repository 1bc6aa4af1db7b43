#pragma once

#include <string>

#include "onefold/operator.h"
#include "onefold/primitives.h"
#include "ops/arrays/selection.h"

// Reading and writing what a `Selection` selects.
namespace onefold::ops {

/// The part of `x` that the selection's tensors pick from.
Tensor view_of(const Tensor& x, const Selection& selection);

/// The elements of the view that the selection's tensors pick. There must be at least one such tensor.
Tensor picked(const Tensor& view, const Selection& selection);

/// An operator that gives a view with new values where `picked` would read.
class PickedUpdate {
 public:
  PickedUpdate(std::string name, ScatterMode mode);

  Tensor operator()(const Tensor& view, const Selection& selection, const Tensor& value, Out out = {}) const;

 private:
  Operator operator_;
};

}  // namespace onefold::ops
