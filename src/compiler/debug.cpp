#include "compiler/debug.h"

#include <cstdlib>
#include <string_view>

namespace onefold {
namespace {

/// Empty if the variable is unset or "0".
std::string_view setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr || std::string_view(value) == "0" ? "" : value;
}

Printing printing_for(std::string_view value) {
  if (value.empty()) return Printing::nothing;
  return value == "passes" ? Printing::passes : Printing::plans;
}

}  // namespace

const Debugging& debugging() {
  static const Debugging wanted{!setting("ONEFOLD_VERIFY").empty(), printing_for(setting("ONEFOLD_DEBUG")),
                                !setting("ONEFOLD_PERF_MAP").empty()};
  return wanted;
}

}  // namespace onefold
