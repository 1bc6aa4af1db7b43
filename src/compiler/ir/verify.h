#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "compiler/capabilities.h"
#include "compiler/ir/program.h"
#include "compiler/ir/step_list.h"

namespace onefold {

/// What each function here throws. It is a fault of Onefold's, never of its caller's.
struct InvalidIr : std::logic_error {
  using std::logic_error::logic_error;
};

/// Operands come before their users, and each live node has the type that its primitive or composite gives. It goes
/// into the definitions of composites.
void verify_graph(const Dag& graph);

/// Also: no value is complex, half types are only moved, cast and multiplied as matrices, and the inputs and outputs
/// are those of the signature.
void verify_legal_graph(const Dag& graph, const Signature& signature);

/// Values are defined before they are used and have the right dtypes, and no two values go to one place.
void verify_kernel(const Kernel& kernel);

/// Each step is sound by itself, stays inside its buffers and uses each with one dtype. Temporaries are filled before
/// they are read, and outputs by the end. It counts the elements written, so it misses a gap that an overlap makes up.
void verify_steps(const StepList& list, const Dag& graph, const Signature& signature, const Capabilities& capabilities,
                  const BufferNamer& name);

/// Its instructions are sound, and use only values that are still to be had in their block.
void verify_program(const Launch& launch);

/// They touch no memory outside what `kernel` touches, the workspace and their scratch.
void verify_launches(std::span<const Launch> launches, const Kernel& kernel, std::int64_t workspace_bytes);

/// Runs `verify`, and blames its fault on the pass.
void verify_after(std::string_view pass, const std::function<void()>& verify);

}  // namespace onefold
