#pragma once

#include "runtime/backend.h"

namespace onefold::fourier {

/// Whether the CPU takes this call of "fourier_transform", which may be under `vmap`. It leaves a few long lines with a
/// large prime factor, or of an odd number of reals, to the composite's body, which reduces them to calls that it
/// takes.
bool suits(const Call& call);

std::unique_ptr<Executable> compile(const Call& call, std::string_view path);

}  // namespace onefold::fourier
