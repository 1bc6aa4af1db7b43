#include "onefold/ops/creation.h"
#include "onefold/transforms.h"
#include "transforms/tape.h"

namespace onefold {

namespace {

/// What a gradient must look like. It holds no memory.
struct Form {
  explicit Form(const Tensor& x) : type(value_of(x).type), device(x.device()) {}

  /// For making such a tensor. A trace has one device of its own.
  Device where() const { return open_traces() > 0 ? default_device() : device; }

  ValueType type;
  Device device;
};

Tensor as_gradient_of(const Form& output, const Tensor& given) {
  check(given.shape() == output.type.shape, ErrorKind::shape, "vjp: a gradient must have its output's shape ",
        output.type.shape, ", got ", given.shape());
  const DeviceScope scope(output.where());
  return primitive::cast(given, output.type.dtype, CastMode::promotion);
}

}  // namespace

Vjp vjp(const Function& function, const Tensors& primals) {
  Tensors inputs = primals;
  for (Tensor& input : inputs) {
    check(is_inexact(input.dtype()), ErrorKind::dtype, "grad: only floating-point arguments have gradients, got ",
          input.dtype());
    if (input.is_number()) input = primitive::cast(input, default_dtype(kind_of(input.dtype())));
  }
  const auto tape = std::make_shared<Tape>();
  Tensors outputs = tape->run(function, inputs, std::vector<bool>(inputs.size(), true));
  const std::vector<Form> input_forms(inputs.begin(), inputs.end());
  const std::vector<Form> output_forms(outputs.begin(), outputs.end());

  const auto pullback = [tape, input_forms, output_forms](Tensors given) {
    check(given.size() == output_forms.size(), ErrorKind::value, "vjp: the pullback needs ", output_forms.size(),
          " gradients, got ", given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i].defined()) given[i] = as_gradient_of(output_forms[i], given[i]);
    }
    Tensors gradients = tape->pull_back(given);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const DeviceScope scope(input_forms[i].where());
      if (!gradients[i].defined()) gradients[i] = zeros(input_forms[i].type.shape, input_forms[i].type.dtype);
    }
    return gradients;
  };
  return {std::move(outputs), pullback};
}

std::pair<Tensor, Tensors> detail::value_and_gradients(const Function& function, const Tensors& primals) {
  const auto [outputs, pullback] = vjp(function, primals);
  const Tensor& value = outputs.at(0);
  check(value.ndim() == 0, ErrorKind::shape, "grad: the function must return a 0-D tensor, got shape ", value.shape());
  check(!is_complex(value.dtype()), ErrorKind::dtype, "grad: the function must return a real tensor, got ",
        value.dtype(), ": reduce it with real or abs, or use vjp");
  check(is_floating(value.dtype()), ErrorKind::dtype, "grad: the function must return a floating-point tensor, got ",
        value.dtype());
  Tensors seeds(outputs.size());
  seeds[0] = 1.0;
  return {value, pullback(seeds)};
}

}  // namespace onefold
