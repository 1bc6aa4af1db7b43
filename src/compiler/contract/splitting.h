// Passes that make two kernels of one, where its strides no longer suit one loop.
#pragma once

#include "compiler/ir/step_list.h"

namespace onefold {

/// Computes beforehand what a kernel would otherwise compute again for each of its rows: the positions of a
/// gather, or once the channels are innermost, a norm's scale and shift. The values and their bits stay the same.
void hoist_invariants(StepList& list);

/// Whether the kernel is large, and has a position to work out for each element of a row. In a resampling, those are
/// the same for all rows or channels.
bool gathers_many_elements(const Kernel& kernel);

/// Makes two kernels of one that reduces over several axes, or across its rows, and then writes each element. It would
/// run in stages anyway, and now each stage has the loops that suit it.
void separate_reductions(StepList& list);

/// Makes two kernels of one that transposes small planes into a padded temporary. Without the padding, the first can
/// take each plane as one row.
void transpose_before_padding(StepList& list);

}  // namespace onefold
