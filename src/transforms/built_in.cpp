#include "transforms/built_in.h"

#include <dlfcn.h>

namespace onefold {
namespace {

constexpr std::string_view built_in_names = ONEFOLD_OPERATOR_NAMES;

/// The start of the program or library that holds `address`. Null for the stack and the heap.
const void* image_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

}  // namespace

bool shadows_built_in(const Operator& op, std::string_view name) {
  constexpr std::string_view backward = "_backward";
  while (name.ends_with(backward)) name.remove_suffix(backward.size());
  if (built_in_names.find(text(' ', name, ' ')) == std::string_view::npos) return false;
  // Every built-in operator is a static object of this library, which no user's can be.
  static const void* const library = image_of(built_in_names.data());
  return image_of(&op) != library;
}

}  // namespace onefold
