#pragma once

#include <memory>
#include <span>

#include "backends/cpu/routine.h"
#include "compiler/ir/program.h"

namespace onefold::jit {

/// Whether the system lets this process run code that it has written.
bool allows_generated_code();

/// Copies a position-independent `void(const Tile*)`, made from `program`, to executable pages. Null if the system
/// refuses.
std::shared_ptr<const Routine> load(std::span<const std::byte> code, const Program& program);

/// The same for code that is never freed. `name` is for `perf`. Throws if the system refuses.
std::byte* load_for_good(std::span<const std::byte> code, const std::string& name);

}  // namespace onefold::jit
