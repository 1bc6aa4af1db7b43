#include "onefold/interop.h"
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

struct RecordedCall::State {
  State() = default;
  explicit State(const std::shared_ptr<const State>& earlier)
      : tape(std::shared_ptr<const Tape>(earlier, &earlier->tape)), arguments(earlier->arguments) {}

  Tensors run(const Function& function, Tensors inputs, const std::vector<bool>& varied) {
    check(varied.size() == inputs.size(), ErrorKind::value, "vjp: there must be a flag for each of the ", inputs.size(),
          " arguments, got ", varied.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      Tensor& input = inputs[i];
      arguments.emplace_back();
      if (!varied[i]) continue;
      check(is_inexact(input.dtype()), ErrorKind::dtype, "grad: only floating-point arguments have gradients, got ",
            input.dtype());
      if (input.is_number()) input = primitive::cast(input, default_dtype(kind_of(input.dtype())));
      arguments.back().emplace(input);
    }
    Tensors outputs = tape.run(function, inputs, varied);
    for (const Tensor& output : outputs) results.emplace_back(output);
    return outputs;
  }

  Tape tape;
  std::vector<std::optional<Form>> arguments;  ///< Set for the primals.
  std::vector<Form> results;
};

std::pair<Tensors, RecordedCall> RecordedCall::run(const Function& function, Tensors arguments,
                                                   const std::vector<bool>& varied) {
  const auto state = std::make_shared<State>();
  return {state->run(function, std::move(arguments), varied), RecordedCall(state)};
}

Tensors RecordedCall::pull_back(Tensors gradients) const {
  const auto& [tape, arguments, results] = *state_;
  check(gradients.size() == results.size(), ErrorKind::value, "vjp: the pullback needs ", results.size(),
        " gradients, got ", gradients.size());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) gradients[i] = as_gradient_of(results[i], gradients[i]);
  }
  const Tensors by_argument = tape.pull_back(gradients);
  Tensors by_primal;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<Form>& primal = arguments[i];
    if (!primal) continue;
    const DeviceScope scope(primal->where());
    by_primal.push_back(by_argument[i].defined() ? by_argument[i] : zeros(primal->type.shape, primal->type.dtype));
  }
  return by_primal;
}

std::pair<Tensors, RecordedCall> RecordedCall::record_pull_back(Tensors gradients,
                                                                const std::vector<bool>& varied) const {
  const auto state = std::make_shared<State>(state_);
  const auto backward = [&](const Tensors& given) { return pull_back(given); };
  return {state->run(backward, std::move(gradients), varied), RecordedCall(state)};
}

bool RecordedCall::keeps(const Tensor& tensor) const { return state_->tape.holds_on(tensor) > 0; }

Vjp vjp(const Function& function, const Tensors& primals) {
  auto [outputs, call] = RecordedCall::run(function, primals, std::vector<bool>(primals.size(), true));
  return {std::move(outputs), [call = std::move(call)](const Tensors& given) { return call.pull_back(given); }};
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
