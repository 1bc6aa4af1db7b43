// The passes that turn products, and the kernels around them, into contractions.
#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Makes a contraction of each `Matmul`. Where an operand is only a copy of a view, it reads that view instead.
void form_contractions(StepList& list);

/// Makes the first kernel that reads a contraction's sums its epilogue, if that takes each sum once and does not
/// reduce.
void fuse_epilogues(StepList& list);

/// Makes the kernel that computes a large operand its loader, if nothing else needs that operand.
void fuse_loaders(StepList& list);

}  // namespace onefold
