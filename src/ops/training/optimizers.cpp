#include "onefold/optimizers.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/optim.h"
#include "onefold/subscript.h"

namespace onefold::optim {
namespace {

constexpr std::size_t counters = 2;

}  // namespace

Optimizer::Optimizer(Tensors state, std::size_t buffers_each) : state_(std::move(state)), buffers_each_(buffers_each) {
  const bool has_counters = state_.size() >= counters && state_[0].ndim() == 0 && state_[1].ndim() == 1;
  check(has_counters && state_.size() == counters + state_[1].size() * buffers_each, ErrorKind::value,
        "an optimiser must be made by init, or from the state() of one of its kind, got ", state_.size(), " tensors");
}

Tensors Optimizer::zero_state(const Tensors& params, std::size_t buffers_each) {
  return blaming("init", [&] {
    const DeviceScope scope(params.empty() ? default_device() : params[0].device());
    Tensors state{zeros({}, DType::int64), zeros({std::ssize(params)}, DType::int64)};
    for (const Tensor& param : params) {
      // An average in a half type would round small gradients away.
      const DType dtype = promote_types(param.dtype(), DType::float32);
      for (std::size_t i = 0; i < buffers_each; ++i) state.push_back(zeros_like(param, dtype));
    }
    return state;
  });
}

void Optimizer::advance(const Tensors& params, const Tensors& grads, std::size_t settings_count,
                        const Update& update) const {
  const Tensor& skipped = state_[1];
  const std::size_t count = skipped.size();
  check(params.size() == count && grads.size() == count && settings_count == count, ErrorKind::value,
        "step: params, grads and settings must each have the ", count, " items that init was given, got ",
        params.size(), ", ", grads.size(), " and ", settings_count);
  const Tensor following = steps() + 1;
  const Tensor counts = following - skipped;
  for (std::size_t i = 0; i < count; ++i) {
    if (grads[i].defined()) update(i, &state_[counters + i * buffers_each_], counts[static_cast<std::int64_t>(i)]);
  }
  for (std::int64_t i = 0; i < skipped.size(); ++i) {
    if (!grads[i].defined()) assign(skipped, {i}, skipped[i] + 1);
  }
  copy(following, into(steps()));
}

void SGD::step(const Tensors& params, const Tensors& grads, const SGDSettings& settings) const {
  step(params, grads, std::vector(params.size(), settings));
}

void SGD::step(const Tensors& params, const Tensors& grads, std::span<const SGDSettings> settings) const {
  advance(params, grads, settings.size(), [&](std::size_t i, const Tensor* buffers, const Tensor& step) {
    const auto& [lr, momentum, dampening, weight_decay, nesterov] = settings[i];
    sgd(params[i], grads[i], buffers[0], step, lr, momentum, dampening, weight_decay, nesterov);
  });
}

void Adam::step(const Tensors& params, const Tensors& grads, const AdamSettings& settings) const {
  step(params, grads, std::vector(params.size(), settings));
}

void Adam::step(const Tensors& params, const Tensors& grads, std::span<const AdamSettings> settings) const {
  advance(params, grads, settings.size(), [&](std::size_t i, const Tensor* buffers, const Tensor& step) {
    const auto& [lr, beta1, beta2, eps, weight_decay] = settings[i];
    adam(params[i], grads[i], buffers[0], buffers[1], step, lr, beta1, beta2, eps, weight_decay);
  });
}

void AdamW::step(const Tensors& params, const Tensors& grads, const AdamWSettings& settings) const {
  step(params, grads, std::vector(params.size(), settings));
}

void AdamW::step(const Tensors& params, const Tensors& grads, std::span<const AdamWSettings> settings) const {
  advance(params, grads, settings.size(), [&](std::size_t i, const Tensor* buffers, const Tensor& step) {
    const auto& [lr, beta1, beta2, eps, weight_decay] = settings[i];
    adamw(params[i], grads[i], buffers[0], buffers[1], step, lr, beta1, beta2, eps, weight_decay);
  });
}

}  // namespace onefold::optim
