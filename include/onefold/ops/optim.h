// Optimiser steps
#pragma once

#include "onefold/tensor.h"

namespace onefold::optim {

/// Multiplies each of `grads` in place by min(1, max_norm / (norm + 1e-6)), and returns the norm, which is that of all
/// their elements together. It is float32, or float64 if any of them is. `norm_type` is positive, and may be infinite.
Tensor clip_grad_norm(/*written*/ const Tensors& grads, const Tensor& max_norm, double norm_type = 2);

// The step is one kernel, which writes `param` and its state in place, with the formulas of PyTorch's optimiser. The
// gradient and the state have the shape of `param`, and any floating-point dtype: float32 state suits a half parameter.
// State starts as zeros.
//
// The rates are numbers or 0-D tensors, so a new value compiles nothing. A rate outside its range is an error. Where
// there is a `step`, it counts from 1. Pass it to a compiled function as a tensor or a float, since each integer is
// traced apart.

/// A step of gradient descent, with g = grad + weight_decay * param. If there is a buffer, it becomes
/// momentum * buffer + (1 - dampening) * g, or just g if `step` is 1 or `momentum` is 0, and takes the place of g. With
/// `nesterov`, g + momentum * buffer does. Last, param -= lr * g. Only dampening needs `step`, and only momentum needs
/// the buffer.
void sgd(/*written*/ const Tensor& param, const Tensor& grad, /*written*/ const Tensor& momentum_buffer = {},
         const Tensor& step = {}, const Tensor& lr = 1e-3, const Tensor& momentum = 0.0, const Tensor& dampening = 0.0,
         const Tensor& weight_decay = 0.0, bool nesterov = false);

/// A step of Adam. The state averages g = grad + weight_decay * param and its square, at rates `beta1` and `beta2`.
/// With each average divided by 1 - beta^step, param -= lr * exp_avg / (sqrt(exp_avg_sq) + eps).
void adam(/*written*/ const Tensor& param, const Tensor& grad, /*written*/ const Tensor& exp_avg,
          /*written*/ const Tensor& exp_avg_sq, const Tensor& step, const Tensor& lr = 1e-3, const Tensor& beta1 = 0.9,
          const Tensor& beta2 = 0.999, const Tensor& eps = 1e-8, const Tensor& weight_decay = 0.0);

/// `adam`, but the decay stays out of the averages: lr * weight_decay * param is taken from `param` itself.
void adamw(/*written*/ const Tensor& param, const Tensor& grad, /*written*/ const Tensor& exp_avg,
           /*written*/ const Tensor& exp_avg_sq, const Tensor& step, const Tensor& lr = 1e-3, const Tensor& beta1 = 0.9,
           const Tensor& beta2 = 0.999, const Tensor& eps = 1e-8, const Tensor& weight_decay = 0.01);

/// `adam`, or with `decoupled` `adamw`, but it divides by the root of `max_exp_avg_sq`: the largest `exp_avg_sq` so
/// far.
void amsgrad(/*written*/ const Tensor& param, const Tensor& grad, /*written*/ const Tensor& exp_avg,
             /*written*/ const Tensor& exp_avg_sq,
             /*written*/ const Tensor& max_exp_avg_sq, const Tensor& step, const Tensor& lr = 1e-3,
             const Tensor& beta1 = 0.9, const Tensor& beta2 = 0.999, const Tensor& eps = 1e-8,
             const Tensor& weight_decay = 0.0, bool decoupled = false);

/// A step of Adadelta. With g as in `adam`, `square_avg` averages g^2 at rate `rho`. With d = g * sqrt((acc_delta +
/// eps) / (square_avg + eps)), `acc_delta` then averages d^2, and param -= lr * d.
void adadelta(/*written*/ const Tensor& param, const Tensor& grad, /*written*/ const Tensor& square_avg,
              /*written*/ const Tensor& acc_delta, const Tensor& lr = 1.0, const Tensor& rho = 0.9,
              const Tensor& eps = 1e-6, const Tensor& weight_decay = 0.0);

/// A step of RMSprop. With g as in `adam`, `square_avg` averages g^2 at rate `alpha`, and d = g / (sqrt(square_avg) +
/// eps). `grad_avg`, if given, averages g, and its square is taken off under the root, down to the rounding error of
/// `square_avg`. `momentum_buffer`, which only momentum needs, becomes momentum * buffer + d and takes the place of d.
/// Last, param -= lr * d.
void rmsprop(/*written*/ const Tensor& param, const Tensor& grad, /*written*/ const Tensor& square_avg,
             /*written*/ const Tensor& grad_avg = {},
             /*written*/ const Tensor& momentum_buffer = {}, const Tensor& lr = 1e-2, const Tensor& alpha = 0.99,
             const Tensor& eps = 1e-8, const Tensor& weight_decay = 0.0, const Tensor& momentum = 0.0);

}  // namespace onefold::optim
