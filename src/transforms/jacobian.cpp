// Forward mode and whole Jacobians. Both come from reverse mode, so an operator needs no second rule.

#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "onefold/transforms.h"
#include "transforms/dispatch.h"
#include "transforms/tangents.h"

namespace onefold {
namespace {

Tensors as_arrays(Tensors tensors) {
  for (Tensor& x : tensors) x = asarray(x);
  return tensors;
}

/// The pullback is linear, so its own pullback, at any point, takes tangents forward.
Function pushforward_of(const Vjp& recorded) {
  const Tensors& outputs = recorded.outputs;
  // Zeros stand in for the gradients of integers too, and go unused.
  Tensors seeds;
  for (const Tensor& y : outputs) seeds.push_back(zeros_like(y, is_inexact(y.dtype()) ? y.dtype() : DType::float32));
  const auto pull_back = [&](Tensors gradients) {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!is_inexact(outputs[i].dtype())) gradients[i] = Tensor();
    }
    return recorded.pullback(gradients);
  };
  return vjp(pull_back, seeds).pullback;
}

Vjp record(const Function& function, const Tensors& primals) {
  const auto on_arrays = [&](const Tensors& inputs) {
    const Tensors results = function(inputs);
    // A number among the results joins the first argument.
    const DeviceScope scope(device_of_call(std::span(inputs).first(inputs.empty() ? 0 : 1)));
    return as_arrays(results);
  };
  return vjp(on_arrays, primals);
}

Dims joined(Dims first, const Dims& second) {
  for (const std::int64_t size : second) first.push_back(size);
  return first;
}

/// `linear` on each unit vector in the place of `arguments[which]`, and on zeros in the other places.
Tensors on_unit_vectors(const Function& linear, const Tensors& arguments, std::size_t which) {
  const Tensor& x = arguments[which];
  const DeviceScope scope(device_of_call({&x, 1}));
  const auto on_one = [&](const Tensors& unit) {
    Tensors all(arguments.size());
    all[which] = unit[0];
    return linear(all);
  };
  return vmap(on_one, {reshape(eye(x.size(), x.size(), 0, x.dtype()), joined({x.size()}, x.shape()))}, {0});
}

std::int64_t real_elements(const Tensors& tensors) {
  std::int64_t count = 0;
  for (const Tensor& x : tensors) {
    check(is_floating(x.dtype()), ErrorKind::dtype,
          "jacobian: the arguments and results must be real floating-point, got ", x.dtype());
    count += x.size();
  }
  return count;
}

}  // namespace

Jvp jvp(const Function& function, const Tensors& primals, const Tensors& tangents) {
  check(tangents.size() == primals.size(), ErrorKind::value, "jvp: there must be a tangent for each of the ",
        primals.size(), " primals, got ", tangents.size());
  for (std::size_t i = 0; i < primals.size(); ++i) {
    check(is_inexact(primals[i].dtype()), ErrorKind::dtype, "jvp: the primals must be floating-point, got ",
          primals[i].dtype());
    if (!tangents[i].defined()) continue;
    check(tangents[i].shape() == primals[i].shape(), ErrorKind::shape, "jvp: a tangent must have its primal's shape ",
          primals[i].shape(), ", got ", tangents[i].shape());
  }
  const Vjp recorded = record(function, primals);
  try {
    return {recorded.outputs, pushforward_of(recorded)(tangents)};
  } catch (const NoReverseMode&) {
    return jvp_by_nodes(function, primals, tangents);
  }
}

std::vector<Tensors> jacobian(const Function& function, const Tensors& primals) {
  const Tensors inputs = as_arrays(primals);
  const std::int64_t input_elements = real_elements(inputs);
  const Vjp recorded = record(function, inputs);
  const Tensors& outputs = recorded.outputs;
  std::vector<Tensors> blocks(outputs.size(), Tensors(inputs.size()));
  const auto set_block = [&](std::size_t y, std::size_t x, const Tensor& block) {
    const DType dtype = promote_types(outputs[y].dtype(), inputs[x].dtype());
    blocks[y][x] = astype(reshape(block, joined(outputs[y].shape(), inputs[x].shape())), dtype, false);
  };
  // The unit vectors of the smaller side are fewer.
  if (real_elements(outputs) <= input_elements) {
    for (std::size_t y = 0; y < outputs.size(); ++y) {
      const Tensors rows = on_unit_vectors(recorded.pullback, outputs, y);
      for (std::size_t x = 0; x < inputs.size(); ++x) set_block(y, x, rows[x]);
    }
    return blocks;
  }
  const Function pushforward = pushforward_of(recorded);
  for (std::size_t x = 0; x < inputs.size(); ++x) {
    const Tensors columns = on_unit_vectors(pushforward, inputs, x);
    for (std::size_t y = 0; y < outputs.size(); ++y) set_block(y, x, moveaxis(columns[y], 0, -1));
  }
  return blocks;
}

}  // namespace onefold
