#include "onefold/ops/optim.h"

#include "listing.h"

namespace onefold::python {
namespace {

using Operand = Argument<Tensor>;

/// A list or a number would become a temporary tensor, and the write to that would be lost.
Tensor written(const char* name, nb::handle object) {
  if (!is_tensor(object)) {
    fail(ErrorKind::dtype, name, " must be a Tensor (asarray makes one without a copy), got ", class_name(object));
  }
  return unwrap(object);
}

constexpr const char* in_place =
    "\n\nIt is one kernel, which writes param and its state in place. The state starts as zeros. It and grad have the\n"
    "shape of param, and any floating-point dtype. step counts from 1. It and the rates are numbers or 0-D tensors,\n"
    "and a new value compiles nothing. Pass step to a compiled function as a tensor or a float, since it traces each\n"
    "Python int apart.";

void define_adam(nb::module_& m, const char* name, decltype(&optim::adam) function, double decay, const char* doc) {
  const auto call = [=](Operand param, Operand grad, Operand exp_avg, Operand exp_avg_sq, Operand step, Operand lr,
                        Operand beta1, Operand beta2, Operand eps, Operand weight_decay) {
    const Siblings beside(&param.object, 1);
    blaming(name, [&] {
      function(written("param", param.object), convert(grad, beside), written("exp_avg", exp_avg.object),
               written("exp_avg_sq", exp_avg_sq.object), convert(step, beside), convert(lr, beside),
               convert(beta1, beside), convert(beta2, beside), convert(eps, beside), convert(weight_decay, beside));
    });
  };
  m.def(name, call, "param"_a, "grad"_a, "exp_avg"_a, "exp_avg_sq"_a, "step"_a, "lr"_a = 1e-3, "beta1"_a = 0.9,
        "beta2"_a = 0.999, "eps"_a = 1e-8, "weight_decay"_a = decay, text(doc, in_place).c_str());
}

void sgd(Operand param, Operand grad, Operand buffer, Operand step, Operand lr, Operand momentum, Operand dampening,
         Operand weight_decay, Argument<bool> nesterov) {
  const Siblings beside(&param.object, 1);
  blaming("sgd", [&] {
    optim::sgd(written("param", param.object), convert(grad, beside),
               buffer.object.is_none() ? Tensor() : written("momentum_buffer", buffer.object), convert(step, beside),
               convert(lr, beside), convert(momentum, beside), convert(dampening, beside),
               convert(weight_decay, beside), convert(nesterov));
  });
}

void amsgrad(Operand param, Operand grad, Operand exp_avg, Operand exp_avg_sq, Operand largest, Operand step,
             Operand lr, Operand beta1, Operand beta2, Operand eps, Operand weight_decay, Argument<bool> decoupled) {
  const Siblings beside(&param.object, 1);
  blaming("amsgrad", [&] {
    optim::amsgrad(written("param", param.object), convert(grad, beside), written("exp_avg", exp_avg.object),
                   written("exp_avg_sq", exp_avg_sq.object), written("max_exp_avg_sq", largest.object),
                   convert(step, beside), convert(lr, beside), convert(beta1, beside), convert(beta2, beside),
                   convert(eps, beside), convert(weight_decay, beside), convert(decoupled));
  });
}

void adadelta(Operand param, Operand grad, Operand square_avg, Operand acc_delta, Operand lr, Operand rho, Operand eps,
              Operand weight_decay) {
  const Siblings beside(&param.object, 1);
  blaming("adadelta", [&] {
    optim::adadelta(written("param", param.object), convert(grad, beside), written("square_avg", square_avg.object),
                    written("acc_delta", acc_delta.object), convert(lr, beside), convert(rho, beside),
                    convert(eps, beside), convert(weight_decay, beside));
  });
}

void rmsprop(Operand param, Operand grad, Operand square_avg, Operand grad_avg, Operand buffer, Operand lr,
             Operand alpha, Operand eps, Operand weight_decay, Operand momentum) {
  const Siblings beside(&param.object, 1);
  const auto if_given = [](const char* name, Operand x) {
    return x.object.is_none() ? Tensor() : written(name, x.object);
  };
  blaming("rmsprop", [&] {
    optim::rmsprop(written("param", param.object), convert(grad, beside), written("square_avg", square_avg.object),
                   if_given("grad_avg", grad_avg), if_given("momentum_buffer", buffer), convert(lr, beside),
                   convert(alpha, beside), convert(eps, beside), convert(weight_decay, beside),
                   convert(momentum, beside));
  });
}

TensorObject clip_grad_norm(Argument<Tensors> grads, Operand max_norm, Argument<double> norm_type) {
  return to_python(blaming("clip_grad_norm", [&] {
    const Tensors tensors = convert(grads);
    for (const nb::handle item : grads.object) written("each gradient", item);
    return optim::clip_grad_norm(tensors, convert(max_norm), convert(norm_type));
  }));
}

}  // namespace

void bind_optim(nb::module_& m) {
  nb::module_ sub = m.def_submodule("optim");
  sub.def(
      "sgd", sgd, "param"_a, "grad"_a, optional("momentum_buffer"), optional("step"), "lr"_a = 1e-3, "momentum"_a = 0.0,
      "dampening"_a = 0.0, "weight_decay"_a = 0.0, "nesterov"_a = false,
      text(
          "A step of gradient descent, as torch.optim.SGD takes it.\n\n"
          "g is grad + weight_decay * param. The buffer becomes momentum * buffer + (1 - dampening) * g, or just g if\n"
          "step is 1 or momentum is 0, and takes the place of g; with nesterov, g + momentum * buffer does. Last,\n"
          "param -= lr * g. Only dampening needs step, and only momentum needs the buffer.",
          in_place)
          .c_str());
  define_adam(sub, "adam", optim::adam, 0,
              "A step of Adam, as torch.optim.Adam takes it.\n\n"
              "The state averages g = grad + weight_decay * param and its square, at rates beta1 and beta2. With each\n"
              "average divided by 1 - beta ** step, param -= lr * exp_avg / (sqrt(exp_avg_sq) + eps).");
  define_adam(sub, "adamw", optim::adamw, 0.01,
              "adam, but the decay stays out of the averages: lr * weight_decay * param is taken from param itself.");
  sub.def("clip_grad_norm", clip_grad_norm, "grads"_a, "max_norm"_a, "norm_type"_a = 2.0,
          "Multiplies each of grads in place by min(1, max_norm / (norm + 1e-6)), and returns the norm.");
  sub.def(
      "amsgrad", amsgrad, "param"_a, "grad"_a, "exp_avg"_a, "exp_avg_sq"_a, "max_exp_avg_sq"_a, "step"_a, "lr"_a = 1e-3,
      "beta1"_a = 0.9, "beta2"_a = 0.999, "eps"_a = 1e-8, "weight_decay"_a = 0.0, "decoupled"_a = false,
      "adam, or with decoupled adamw, but it divides by the root of max_exp_avg_sq: the largest exp_avg_sq so far.");
  sub.def(
      "adadelta", adadelta, "param"_a, "grad"_a, "square_avg"_a, "acc_delta"_a, "lr"_a = 1.0, "rho"_a = 0.9,
      "eps"_a = 1e-6, "weight_decay"_a = 0.0,
      "A step of Adadelta, as torch.optim.Adadelta takes it. It writes param and its state in place, as adam does.");
  sub.def(
      "rmsprop", rmsprop, "param"_a, "grad"_a, "square_avg"_a, optional("grad_avg"), optional("momentum_buffer"),
      "lr"_a = 1e-2, "alpha"_a = 0.99, "eps"_a = 1e-8, "weight_decay"_a = 0.0, "momentum"_a = 0.0,
      "A step of RMSprop, as torch.optim.RMSprop takes it. It writes param and its state in place, as adam does.\n\n"
      "With grad_avg it is the centred form. Only momentum needs the buffer.");
}

}  // namespace onefold::python
