#include "onefold/ops/creation.h"
#include "onefold/transforms.h"
#include "transforms/tape.h"

namespace onefold {

Vjp vjp(const Function& function, const Tensors& primals) {
  Tensors inputs = primals;
  std::vector<ValueType> primal_types;
  for (Tensor& input : inputs) {
    check(is_floating(input.dtype()), ErrorKind::dtype, "grad: only floating-point arguments have gradients, got ",
          input.dtype());
    if (input.is_number()) input = primitive::cast(input, default_dtype(DTypeKind::floating));
    primal_types.push_back(value_of(input).type);
  }
  const auto tape = std::make_shared<Tape>();
  Tensors outputs = tape->run(function, inputs, std::vector<bool>(inputs.size(), true));
  std::vector<ValueType> output_types;
  for (const Tensor& output : outputs) output_types.push_back(value_of(output).type);

  return {std::move(outputs), [tape, primal_types, output_types](Tensors given) {
            check(given.size() == output_types.size(), ErrorKind::value, "vjp: the pullback needs ",
                  output_types.size(), " gradients, got ", given.size());
            for (std::size_t i = 0; i < given.size(); ++i) {
              if (!given[i].defined()) continue;
              check(given[i].shape() == output_types[i].shape, ErrorKind::shape,
                    "vjp: a gradient must have its output's shape ", output_types[i].shape, ", got ", given[i].shape());
              given[i] = primitive::cast(given[i], output_types[i].dtype, CastMode::promotion);
            }
            Tensors gradients = tape->pull_back(given);
            for (std::size_t i = 0; i < gradients.size(); ++i) {
              if (!gradients[i].defined()) gradients[i] = zeros(primal_types[i].shape, primal_types[i].dtype);
            }
            return gradients;
          }};
}

std::pair<Tensor, Tensors> detail::value_and_gradients(const Function& function, const Tensors& primals) {
  const auto [outputs, pullback] = vjp(function, primals);
  const Tensor& value = outputs.at(0);
  check(value.ndim() == 0, ErrorKind::shape, "grad: the function must return a 0-D tensor, got shape ", value.shape());
  check(is_floating(value.dtype()), ErrorKind::dtype, "grad: the function must return a floating-point tensor, got ",
        value.dtype());
  Tensors seeds(outputs.size());
  seeds[0] = 1.0;
  return {value, pullback(seeds)};
}

}  // namespace onefold
