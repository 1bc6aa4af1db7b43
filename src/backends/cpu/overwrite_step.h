#pragma once

#include "runtime/backend.h"

namespace onefold {

/// The composite `overwrite_at`, by copies of whole rows.
std::unique_ptr<Executable> compile_overwrite_at(const Call& call, std::string_view path);

}  // namespace onefold
