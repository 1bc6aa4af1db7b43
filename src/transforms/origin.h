#pragma once

#include "onefold/tensor.h"

// While recording, a write replaces a whole tensor's value. One to `x[key]` reaches `x` by the link that is kept here.
namespace onefold {

/// The arguments of `primitive::slice`.
struct Region {
  Dims start;
  Dims step;
  Dims shape;

  bool operator==(const Region&) const = default;
};

/// What a view is a reshaped region of.
struct Origin {
  Tensor base;
  Region region;
  int depth = 1;  ///< How many links there were from the view to a tensor with none.
};

void note_origin(const Tensor& view, const Tensor& base, const Region& region);

/// The origin that a write to `view` must reach. There is none once nothing else can see the base.
const Origin* live_origin(const Tensor& view);

/// Whether `view` shows `region` of what `base` holds now.
bool is_view_of(const Tensor& view, const Tensor& base, const Region& region);

}  // namespace onefold
