#include "call.h"

#include <algorithm>
#include <new>

#include "../gil.h"
#include "../support.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "values.h"

namespace onefold::python {
namespace {

using registry::OperatorInfo;
using registry::Value;

/// The compares are exact even for an integer beyond 64 bits, which only Python has.
constexpr std::array<std::pair<std::string_view, Neighbour>, 6> compares{{{"equal", Neighbour::none},
                                                                          {"not_equal", Neighbour::none},
                                                                          {"less", Neighbour::above},
                                                                          {"less_equal", Neighbour::below},
                                                                          {"greater", Neighbour::below},
                                                                          {"greater_equal", Neighbour::above}}};

void convert_arguments(const Callee& callee, Siblings objects, Value* values) {
  std::size_t place = 0;
  const auto is_operand = [](nb::handle x) { return !x.is_none() && x.ptr() != missing_argument; };
  if (callee.neighbour && is_operand(objects[0]) && is_operand(objects[1])) {
    for (Tensor& operand : compared_operands(objects[0], objects[1], *callee.neighbour))
      values[place++].emplace<Tensor>(std::move(operand));
  }
  for (; place < callee.info->parameters.size(); ++place) {
    const registry::Parameter& parameter = callee.info->parameters[place];
    const nb::handle object = objects[place];
    if (object.is_none() && parameter.is_optional) continue;
    check(object.ptr() != missing_argument, ErrorKind::dtype, "the argument ", parameter.name, " is missing");
    new (&values[place]) Value(to_value(parameter, object, objects));  // the absent value that was there owns nothing
  }
}

[[gnu::noinline]] Value call_on(Device device, const OperatorInfo& info, Value* values, Out out) {
  if (out.tensor != nullptr && out.tensor->device() != device) {
    fail(ErrorKind::value, "out must be on the device asked for, ", device, ", got ", out.tensor->device());
  }
  const DeviceScope scope(device);
  for (std::size_t i = 0; i < info.parameters.size(); ++i) {
    auto* x = std::get_if<Tensor>(&values[i]);
    if (x == nullptr || x->is_number()) continue;
    const bool needs_no_copy = info.parameters[i].use == registry::Use::like && x->device() != device;
    *x = needs_no_copy ? broadcast_to(empty({}, x->dtype()), x->shape()) : to_device(*x, device);
  }
  return info.function(values, out);
}

[[gnu::noinline]] nb::object several_results(const OperatorInfo& info, const Tensors& results) {
  if (info.result_name.empty()) return to_python(results);
  const nb::object type = package_function("_results", text(info.result_name, "Result").c_str());
  return call_python(type.attr("_make"), to_python(results));
}

}  // namespace

Callee::Callee(const OperatorInfo& info) : info(&info), name(info.short_name()) {
  const auto* found = std::ranges::find(compares, info.name, [](const auto& compare) { return compare.first; });
  if (found != compares.end()) neighbour = found->second;
}

nb::object Callee::operator()(Siblings objects, Value* values) const {
  const nb::handle target = info->has_out ? objects[info->parameters.size()] : nb::handle(Py_None);
  Value result = blaming(name, [&] {
    convert_arguments(*this, objects, values);
    const Out out = target.is_none() ? Out() : Conversion<Out>::from(target);
    if (!info->creates || objects.back().is_none()) return info->function(values, out);
    return call_on(Conversion<Device>::from(objects.back()), *info, values, out);
  });
  if (!target.is_none()) return nb::borrow(target);
  if (auto* tensor = std::get_if<Tensor>(&result)) return to_python(std::move(*tensor));
  return info->result == registry::Type::none ? nb::none() : several_results(*info, std::get<Tensors>(result));
}

}  // namespace onefold::python
