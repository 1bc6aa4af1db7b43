#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/capabilities.h"
#include "compiler/debug.h"
#include "compiler/ir/step_list.h"
#include "compiler/schedule/hazards.h"

namespace onefold {

/// One call on its way through the passes.
struct Compilation {
  // What is asked for.
  std::shared_ptr<const Callee> call;
  Capabilities capabilities;
  Signature signature;
  bool on_cpu = true;
  bool has_outs = false;               ///< The caller gave memory for an output.
  bool notes_call_sites = false;       ///< For a profile.
  std::vector<bool> is_number_output;  ///< Unless `on_cpu`: for each output, whether it is a host number.

  // What the passes make.
  Dag graph;
  StepList steps;
  Hazards hazards;  ///< If it `has_outs`.
  /// Null, or the work that the CPU does before the device. Its last outputs are this one's last inputs.
  std::unique_ptr<Compilation> host;

  BufferNames names() const;
};

/// Which member of a `Compilation` is its IR.
enum class Form : std::uint8_t { call, graph, steps };

struct Pass {
  std::string_view name;
  Form result;
  bool (*applies)(const Compilation&);
  void (*run)(Compilation&);
};

/// The compiler's passes, in order. A back end takes the steps that they leave.
std::span<const Pass> pipeline();

/// With `wanted.verifies`, throws an `InvalidIr` that names the first pass to break the IR.
void run_passes(Compilation& compilation, std::span<const Pass> passes = pipeline(),
                const Debugging& wanted = debugging());

/// Takes the legal graph of a loop's or a flow's body through the later passes. Without outputs it has no steps.
Compilation compile_body(Dag graph, const Signature& signature, const Capabilities& capabilities);

}  // namespace onefold
