// The state of an optimiser for many parameters. ops/optim.h has the steps for one.
#pragma once

#include <functional>
#include <span>

#include "onefold/tensor.h"

namespace onefold::optim {

/// What the optimisers share. Like a `Tensor`, one is a handle: its copies have the same state.
///
/// `step` updates each parameter in place, with the function of the optimiser's name. It skips one whose gradient is
/// undefined, and that step does not count in the parameter's bias correction. It takes the settings for all the
/// parameters, or a list with those of each.
class Optimizer {
 public:
  /// All of it. Give it to a compiled function as an argument, or save it, and construct the optimiser from it again.
  const Tensors& state() const { return state_; }
  /// The count of steps so far, as a 0-D int64 tensor.
  const Tensor& steps() const { return state_[0]; }

 protected:
  /// Is given a parameter's place, its buffers and the number of its step.
  using Update = std::function<void(std::size_t place, const Tensor* buffers, const Tensor& step)>;

  Optimizer(Tensors state, std::size_t buffers_each);

  static Tensors zero_state(const Tensors& params, std::size_t buffers_each);
  void advance(const Tensors& params, const Tensors& grads, std::size_t settings_count, const Update& update) const;

 private:
  Tensors state_;  ///< The steps, how many of them each parameter has skipped, and then each parameter's buffers.
  std::size_t buffers_each_;
};

struct SGDSettings {
  Tensor lr = 1e-3;
  Tensor momentum = 0.0;
  Tensor dampening = 0.0;
  Tensor weight_decay = 0.0;
  bool nesterov = false;
};

struct AdamSettings {
  Tensor lr = 1e-3;
  Tensor beta1 = 0.9;
  Tensor beta2 = 0.999;
  Tensor eps = 1e-8;
  Tensor weight_decay = 0.0;
};

struct AdamWSettings {
  Tensor lr = 1e-3;
  Tensor beta1 = 0.9;
  Tensor beta2 = 0.999;
  Tensor eps = 1e-8;
  Tensor weight_decay = 0.01;
};

// `init` makes the state as zeros, in float32 for half types.

class SGD : public Optimizer {
 public:
  explicit SGD(Tensors state) : Optimizer(std::move(state), 1) {}
  static SGD init(const Tensors& params) { return SGD(zero_state(params, 1)); }

  void step(const Tensors& params, const Tensors& grads, const SGDSettings& settings = {}) const;
  void step(const Tensors& params, const Tensors& grads, std::span<const SGDSettings> settings) const;
};

class Adam : public Optimizer {
 public:
  explicit Adam(Tensors state) : Optimizer(std::move(state), 2) {}
  static Adam init(const Tensors& params) { return Adam(zero_state(params, 2)); }

  void step(const Tensors& params, const Tensors& grads, const AdamSettings& settings = {}) const;
  void step(const Tensors& params, const Tensors& grads, std::span<const AdamSettings> settings) const;
};

class AdamW : public Optimizer {
 public:
  explicit AdamW(Tensors state) : Optimizer(std::move(state), 2) {}
  static AdamW init(const Tensors& params) { return AdamW(zero_state(params, 2)); }

  void step(const Tensors& params, const Tensors& grads, const AdamWSettings& settings = {}) const;
  void step(const Tensors& params, const Tensors& grads, std::span<const AdamWSettings> settings) const;
};

}  // namespace onefold::optim
