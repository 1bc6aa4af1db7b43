// Makes a Python function of each operator in the registry.

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <array>
#include <utility>

#include "call.h"
#include "irregular.h"
#include "values.h"

namespace onefold::python {
namespace {

using registry::OperatorInfo;
using registry::Type;

/// A parameter of the Python function.
struct Slot {
  std::string name;
  std::string annotation;
  nb::object default_value;  ///< Null if it has none.
  bool is_keyword_only;
};

std::vector<Slot> slots_of(const OperatorInfo& info) {
  std::vector<Slot> slots;
  slots.reserve(info.parameters.size() + 2);
  for (const registry::Parameter& parameter : info.parameters) {
    slots.push_back({std::string(parameter.name), annotation_of(parameter),
                     parameter.default_value != nullptr ? default_of(parameter) : nb::object(),
                     parameter.is_keyword_only});
  }
  if (info.has_out) slots.push_back({"out", "Tensor | None", nb::none(), true});
  if (info.creates) slots.push_back({"device", "str | None", nb::none(), true});
  return slots;
}

std::string result_annotation(const OperatorInfo& info) {
  if (!info.result_name.empty()) return text("onefold._results.", info.result_name, "Result");
  return info.result == Type::tensor ? "Tensor" : info.result == Type::none ? "None" : "tuple[Tensor, ...]";
}

/// The line that `help` and the type stub show.
std::string signature_of(const OperatorInfo& info, std::span<const Slot> slots) {
  std::string line = "def " + std::string(info.short_name()) + '(';
  bool past_star = false;
  for (const Slot& slot : slots) {
    if (&slot != slots.data()) line += ", ";
    if (slot.is_keyword_only && !std::exchange(past_star, true)) line += "*, ";
    line += slot.name + ": " + slot.annotation;
    if (slot.default_value.is_valid()) line.append(" = ").append(nb::repr(slot.default_value).c_str());
  }
  return line + ") -> " + result_annotation(info);
}

std::string docstring_of(const OperatorInfo& info) {
  std::string docstring(info.contract);
  for (std::size_t at = 0; (at = docstring.find("::", at)) != std::string::npos;) docstring.replace(at, 2, ".");
  return docstring;
}

// nanobind needs the counts of positional and keyword-only parameters at compile time.

constexpr std::size_t most_positional = 13;
constexpr std::size_t most_keyword_only = 6;

template <std::size_t>
using Object = nb::handle;

template <std::size_t... Place>
auto caller_of(const Callee& callee, std::index_sequence<Place...> /*places*/) {
  return [&callee](Object<Place>... objects) {
    std::array<registry::Value, sizeof...(Place)> values;
    return callee(std::array{objects...}, values.data());
  };
}

using Definer = void (*)(nb::module_&, const Callee&, const Slot*, const char* signature, const char* docstring);

template <std::size_t... Positional, std::size_t... Keyword>
constexpr Definer definer(std::index_sequence<Positional...> /*first*/, std::index_sequence<Keyword...> /*rest*/) {
  return [](nb::module_& module, const Callee& callee, const Slot* slots, const char* signature, const char* doc) {
    const auto argument = [](const Slot& slot) {
      return nb::arg(slot.name.c_str()).none() =
                 slot.default_value.is_valid() ? slot.default_value : nb::borrow(missing_argument);
    };
    const auto define = [&](const auto&... keywords) {
      module.def(std::string(callee.name).c_str(),
                 caller_of(callee, std::make_index_sequence<sizeof...(Positional) + sizeof...(Keyword)>()),
                 argument(slots[Positional])..., keywords..., nb::sig(signature), doc);
    };
    if constexpr (sizeof...(Keyword) == 0) {
      define();
    } else {
      define(nb::kw_only(), argument(slots[sizeof...(Positional) + Keyword])...);
    }
  };
}

/// Row by row: for one positional parameter with each count of keyword-only ones, then for two, and so on.
constexpr auto definers = []<std::size_t... Entry>(std::index_sequence<Entry...>) {
  constexpr std::size_t row = most_keyword_only + 1;
  return std::array{definer(std::make_index_sequence<Entry / row + 1>(), std::make_index_sequence<Entry % row>())...};
}
(std::make_index_sequence<most_positional*(most_keyword_only + 1)>());

void define(nb::module_& module, const Callee& callee) {
  const std::vector<Slot> slots = slots_of(*callee.info);
  const std::size_t keyword_only = std::ranges::count(slots, true, &Slot::is_keyword_only);
  const std::size_t positional = slots.size() - keyword_only;
  check(positional >= 1 && positional <= most_positional && keyword_only <= most_keyword_only, ErrorKind::state,
        callee.name, ": an operator must have 1 to ", most_positional, " positional parameters, and at most ",
        most_keyword_only, " keyword-only ones");
  definers[(positional - 1) * (most_keyword_only + 1) + keyword_only](
      module, callee, slots.data(), signature_of(*callee.info, slots).c_str(), docstring_of(*callee.info).c_str());
}

/// The registry, as the tuples that onefold/_registry.py reads.
nb::list describe_operators() {
  nb::list operators;
  for (const OperatorInfo& info : registry::operators()) {
    nb::list parameters;
    for (const registry::Parameter& parameter : info.parameters) {
      const nb::tuple defaults =
          parameter.default_value != nullptr ? nb::make_tuple(default_of(parameter)) : nb::tuple();
      parameters.append(nb::make_tuple(parameter.name, name_of(parameter.type), parameter.is_optional,
                                       parameter.is_keyword_only, defaults));
    }
    operators.append(
        nb::make_tuple(info.name, info.family, info.contract, parameters, name_of(info.result), info.has_out));
  }
  return operators;
}

}  // namespace

void bind_operators(nb::module_& module, nb::module_& support) {
  missing_argument = checked(PyObject_CallNoArgs(reinterpret_cast<PyObject*>(&PyBaseObject_Type))).release().ptr();
  bind_irregular_operators(module);
  // Never freed, since a daemon thread may be in a call at exit.
  static const auto& callees = *new std::vector<Callee>(registry::operators().begin(), registry::operators().end());
  for (const Callee& callee : callees) {
    const std::string_view name = callee.info->name;
    nb::module_ home =
        name == callee.name ? module : module.def_submodule(text(name.substr(0, name.find('.'))).c_str());
    const bool is_irregular = nb::hasattr(home, std::string(callee.name).c_str());
    if (!is_irregular) define(home, callee);
  }
  support.def("describe_operators", describe_operators);
}

}  // namespace onefold::python
