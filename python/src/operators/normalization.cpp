#include "onefold/ops/normalization.h"

#include "listing.h"

namespace onefold::python {

namespace {

struct Running {
  Tensor statistic;
};

template <auto Norm>
Tensor with_running(const Tensor& x, const Running& mean, const Running& var, const Tensor& weight, const Tensor& bias,
                    bool training, const Tensor& momentum, const Tensor& eps, Out out) {
  return Norm(x, mean.statistic, var.statistic, weight, bias, training, momentum, eps, out);
}

}  // namespace

/// A list would become a temporary tensor, and the update of that would be lost.
template <>
struct Conversion<Running> {
  static constexpr auto name = Conversion<Tensor>::name;
  static Running from(nb::handle object, Siblings siblings) {
    if (is_list_or_tuple(object))
      fail(ErrorKind::dtype, "running statistics must be tensors, got ", class_name(object));
    return {to_operand(object, siblings)};
  }
};

void bind_normalization(nb::module_& m) {
  define(m, "rms_norm", rms_norm, "x"_a, optional("weight"), optional("eps"), keywords, out(),
         "x / sqrt(mean(x ** 2) + eps) * weight, over the last axis or the axes of weight.\n\n"
         "Without eps, it is the machine epsilon of float32, or of float64 for float64.");
  define(m, "layer_norm", layer_norm, "x"_a, optional("weight"), optional("bias"), "eps"_a = 1e-5, keywords, out(),
         "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis or the axes of weight.");
  define(m, "group_norm", group_norm, "x"_a, "num_groups"_a, optional("weight"), optional("bias"), "eps"_a = 1e-5,
         keywords, out(),
         "layer_norm's formula, over each sample's num_groups runs of consecutive channels.\n\n"
         "x is [N, C, ...], and weight and bias are [C].");
  define(m, "batch_norm", with_running<batch_norm>, "x"_a, "running_mean"_a.none(), "running_var"_a.none(),
         optional("weight"), optional("bias"), "training"_a = false, "momentum"_a = 0.1, "eps"_a = 1e-5, keywords,
         out(),
         "(x - mean) / sqrt(variance + eps) * weight + bias for each channel. x is [N, C, ...], and the others are "
         "[C].\n\n"
         "Without training, the running statistics are the mean and the variance. With it, those are taken over all\n"
         "axes but the channels. The running statistics may then be None. If not, they are written in place, as\n"
         "constants to gradients: each becomes (1 - momentum) * itself + momentum * the mean, or the unbiased\n"
         "variance. Pass them to a compiled function as arguments, since it cannot write to what it captures.");
  define(m, "instance_norm", with_running<instance_norm>, "x"_a, optional("running_mean"), optional("running_var"),
         optional("weight"), optional("bias"), "use_input_stats"_a = true, "momentum"_a = 0.1, "eps"_a = 1e-5, keywords,
         out(),
         "batch_norm of each sample by itself, with use_input_stats for training.\n\n"
         "The running statistics follow the average over the samples.");
  define(m, "normalize", normalize, "x"_a, "p"_a = 2.0, "axis"_a = 1, "eps"_a = 1e-12, keywords, out(),
         "x / maximum(norm, eps), with the p-norm over axis. The norm need not fit the dtype.");
  define(m, "cosine_similarity", cosine_similarity, "x1"_a, "x2"_a, "axis"_a = 1, "eps"_a = 1e-8, keywords, out(),
         "The sum along axis of normalize(x1) * normalize(x2), after they broadcast.");
}

}  // namespace onefold::python
