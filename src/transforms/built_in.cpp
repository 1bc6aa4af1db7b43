#include "transforms/built_in.h"

#include <dlfcn.h>

#include <algorithm>

#include "onefold/registry.h"

namespace onefold {
namespace {

constexpr std::string_view composite_names = ONEFOLD_COMPOSITE_NAMES;

bool is_built_in(std::string_view name) {
  const auto operators = registry::operators();
  return std::ranges::find(operators, name, &registry::OperatorInfo::short_name) != operators.end() ||
         composite_names.find(text(' ', name, ' ')) != std::string_view::npos;
}

/// The start of the program or library that holds `address`. Null for the stack and the heap.
const void* image_of(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

}  // namespace

bool shadows_built_in(const Operator& op, std::string_view name) {
  constexpr std::string_view backward = "_backward";
  while (name.ends_with(backward)) name.remove_suffix(backward.size());
  if (!is_built_in(name)) return false;
  // Every built-in operator is a static object of this library, which no user's can be.
  static const void* const library = image_of(composite_names.data());
  return image_of(&op) != library;
}

}  // namespace onefold
