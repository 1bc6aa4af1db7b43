#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/program.h"
#include "compiler/ir/step_list.h"
#include "graph/flow.h"

namespace onefold {

/// A whole loop as one program, whose rows are the turns. Its accesses are to the buffers of the `ControlFlow`.
struct ScalarLoop {
  Launch launch;  ///< Its cost is that of one turn.
  std::vector<Check> checks;
};

/// What a `ControlFlow` runs. The buffers of each list are one turn's inputs, its results, and then temporaries.
struct FlowCode {
  Flow form;
  std::vector<StepList> bodies;  ///< One for each of the form's.
  /// For each carry, whether a turn could spoil it before it has read it. Such a carry alternates between its result
  /// and spare memory. Any other is updated in place.
  std::vector<bool> alternates;
  StepList restoring;                ///< Copies the carries that alternate from its inputs to its results.
  std::optional<ScalarLoop> scalar;  ///< If set, it does the work of all the above.
};

/// In additions, for the costliest body.
std::int64_t cost_of_a_turn(const FlowCode& code);

/// In elements: where the first turn finds an argument that is sliced or stacked, and how far on each later one does.
std::pair<std::int64_t, std::int64_t> start_and_stride(const Flow& form, const Layout& whole);

/// How the lists of its code name their buffers.
BufferNames names_within(const ControlFlow& step);

/// The step's first line, with its buffers.
std::string heading_of(const ControlFlow& step, const BufferNamer& name);
/// The same, and the steps of each body.
std::string listing(const ControlFlow& step, const BufferNamer& name);

/// See `for_each_buffer`.
void for_each_buffer_of(const ControlFlow& step, const std::function<void(int, bool)>& visit);

}  // namespace onefold
