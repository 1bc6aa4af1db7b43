#include "onefold/registry.h"

#include <algorithm>
#include <array>
#include <optional>

namespace onefold::registry {
namespace {

template <class... Alternatives>
bool holds(const Value& value) {
  return (std::holds_alternative<Alternatives>(value) || ...);
}

/// What the alternatives of `Value` are called in an error.
constexpr std::array<std::string_view, std::variant_size_v<Value>> descriptions{
    "nothing",  "a tensor", "tensors", "a bool",       "an integer",   "a real number",
    "a string", "a dtype",  "Dims",    "real numbers", "lists of axes"};

/// `value` as exactly this type, if it can stand for one.
std::optional<Value> as_type(Type type, const Value& value) {
  const auto* integer = std::get_if<std::int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  const auto kept_if = [&](bool fits) { return fits ? std::optional(value) : std::nullopt; };
  switch (type) {
    case Type::none: return std::nullopt;
    case Type::tensor:
    case Type::count:
      if (integer != nullptr) return Tensor(*integer);
      if (real != nullptr) return Tensor(*real);
      if (holds<bool>(value)) return Tensor(std::get<bool>(value));
      return kept_if(holds<Tensor>(value));
    case Type::tensors: return kept_if(holds<Tensors>(value));
    case Type::boolean: return kept_if(holds<bool>(value));
    case Type::integer: return kept_if(integer != nullptr);
    case Type::real_or_string:
      if (holds<std::string>(value)) return value;
      [[fallthrough]];
    case Type::real: return integer != nullptr ? Value(static_cast<double>(*integer)) : kept_if(real != nullptr);
    case Type::string: return kept_if(holds<std::string>(value));
    case Type::dtype: return kept_if(holds<DType>(value));
    case Type::dims_or_string:
      if (holds<std::string>(value)) return value;
      [[fallthrough]];
    case Type::dims:
    case Type::sizes: return integer != nullptr ? Value(Dims{*integer}) : kept_if(holds<Dims>(value));
    case Type::reals:
      if (integer != nullptr) return std::vector{static_cast<double>(*integer)};
      return real != nullptr ? Value(std::vector{*real}) : kept_if(holds<std::vector<double>>(value));
    case Type::integer_or_dims_pair: return kept_if(holds<std::int64_t, std::vector<Dims>>(value));
  }
  return std::nullopt;
}

const Value* address_of(const Value& value) { return &value; }

Value argument_for(const Parameter& parameter, const Value* given) {
  if (given == nullptr) {
    check(parameter.default_value != nullptr, ErrorKind::value, "the argument ", parameter.name, " is missing");
    return parameter.default_value();
  }
  const auto* tensor = std::get_if<Tensor>(given);
  if (holds<std::monostate>(*given) || (tensor != nullptr && !tensor->defined())) {
    check(parameter.is_optional, ErrorKind::value, "the argument ", parameter.name, " must not be absent");
    return {};
  }
  std::optional<Value> value = as_type(parameter.type, *given);
  if (!value) {
    fail(ErrorKind::dtype, parameter.name, " must be of type ", name_of(parameter.type), ", got ",
         descriptions[given->index()]);
  }
  return std::move(*value);
}

}  // namespace

std::string_view name_of(Type type) {
  switch (type) {
    case Type::none: return "none";
    case Type::tensor: return "tensor";
    case Type::count: return "count";
    case Type::tensors: return "tensors";
    case Type::boolean: return "boolean";
    case Type::integer: return "integer";
    case Type::real: return "real";
    case Type::string: return "string";
    case Type::dtype: return "dtype";
    case Type::dims: return "dims";
    case Type::sizes: return "sizes";
    case Type::reals: return "reals";
    case Type::dims_or_string: return "dims_or_string";
    case Type::real_or_string: return "real_or_string";
    case Type::integer_or_dims_pair: return "integer_or_dims_pair";
  }
  return {};
}

Value OperatorInfo::operator()(std::span<const Value> arguments, std::span<const Keyword> keywords, Out out) const {
  return blaming(short_name(), [&] {
    check(arguments.size() <= parameters.size(), ErrorKind::value, "there must be at most ", parameters.size(),
          " arguments, got ", arguments.size());
    check(has_out || out.tensor == nullptr, ErrorKind::value, "it takes no out");
    std::vector<const Value*> given(parameters.size());
    std::ranges::transform(arguments, given.begin(), address_of);
    for (const Keyword& keyword : keywords) {
      const auto found = std::ranges::find(parameters, keyword.name, &Parameter::name);
      check(found != parameters.end(), ErrorKind::value, "there is no parameter ", keyword.name);
      const Value*& place = given[found - parameters.begin()];
      check(place == nullptr, ErrorKind::value, "the argument ", keyword.name, " is given twice");
      place = &keyword.value;
    }
    std::vector<Value> values(parameters.size());
    std::ranges::transform(parameters, given, values.begin(), argument_for);
    std::ranges::transform(values, given.begin(), address_of);
    return function(given.data(), out);
  });
}

const OperatorInfo* find(std::string_view name) {
  const auto found = std::ranges::find(operators(), name, &OperatorInfo::name);
  return found == operators().end() ? nullptr : &*found;
}

}  // namespace onefold::registry
