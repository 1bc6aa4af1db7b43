#pragma once

#include "transforms/origin.h"

// Under `grad` a write gives a tensor a new value. A copy for each write would make a loop over its rows quadratic, so
// the first write makes a *draft*: a copy that later writes update in place, and that tapes avoid holding on to.
namespace onefold {

/// `primitive::overwrite` as the tapes see it, but in the memory of `base`, whose value is lost. Not for a trace.
Tensor overwrite_in_place(const Tensor& base, const Region& region, const Tensor& values);

/// `primitive::overwrite` for a caller that gives up `base` and its views. Outside a trace the result is a draft.
Tensor overwrite_draft(const Tensor& base, const Region& region, const Tensor& values);

/// Whether `tensor` lies in the memory of a draft.
bool is_in_draft(const Tensor& tensor);

/// What a tape can keep of such a tensor. That is a copy until the copies since the last write outgrow the draft. Then
/// it is the memory itself, which is no draft from there on.
Tensor kept_from_draft(const Tensor& tensor);

/// For when this thread stops recording.
void forget_drafts();

}  // namespace onefold
