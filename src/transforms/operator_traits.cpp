#include "transforms/operator_traits.h"

#include <algorithm>
#include <iterator>

namespace onefold {
namespace {

struct Row {
  std::string_view name;
  OperatorTraits traits;
};

constexpr Row rows[] = {
    {"abs", {.is_python_operator = true}},
    {"add", {.is_python_operator = true}},
    {"divide", {.is_python_operator = true, .python_needs_finite = true}},
    {"floor_divide", {.is_python_operator = true, .python_needs_finite = true}},
    {"multiply", {.is_python_operator = true, .passes_on_unused = true}},
    {"negative", {.is_python_operator = true}},
    {"positive", {.is_python_operator = true}},
    {"pow", {.is_python_operator = true, .python_needs_finite = true}},
    {"remainder", {.is_python_operator = true, .python_needs_finite = true}},
    {"subtract", {.is_python_operator = true}},
};

}  // namespace

OperatorTraits traits_of(const OperatorState& op) {
  const Row* found = std::ranges::find(rows, built_in_name(op), &Row::name);
  return found == std::end(rows) ? OperatorTraits() : found->traits;
}

std::string_view built_in_name(const OperatorState& op) {
  if (op.graph || op.has_borrowed_name) return "?";
  constexpr std::string_view opening = "vmap(";
  std::string_view name = op.name;
  while (name.starts_with(opening)) name = name.substr(opening.size(), name.size() - opening.size() - 1);
  return name;
}

}  // namespace onefold
