#pragma once

#include <cstdint>

namespace onefold {

/// What `ONEFOLD_DEBUG` asks to have printed, as each plan is made.
enum class Printing : std::uint8_t {
  nothing,
  plans,   ///< The traced graph and the kernels.
  passes,  ///< Also the IR after each pass that changes it, and new machine code.
};

struct Debugging {
  bool verifies = false;  ///< `ONEFOLD_VERIFY`: check the IR after each pass.
  Printing printing = Printing::nothing;
  bool names_code = false;  ///< `ONEFOLD_PERF_MAP`: tell perf what generated code is called.
};

/// From the environment, which is read once.
const Debugging& debugging();

}  // namespace onefold
