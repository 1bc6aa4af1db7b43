#include "onefold/ops/random.h"

#include "counts.h"
#include "listing.h"

namespace onefold::python {
namespace {

Tensor permutation_of(const Tensor& key, const Counts& x, std::int64_t axis, Out out) {
  return random::permutation(key, x.tensor, axis, out);
}

}  // namespace

void bind_random(nb::module_& m) {
  define(m, "random_bits", on_device<random_bits>, "shape"_a, "seed"_a, "offset"_a = 0, keywords, out(),
         optional("device"),
         "Random uint32 from Threefry-2x32-20, the same on every device. Not for secrets.\n\n"
         "They are the elements of the seed's sequence from position offset on, in row-major order. Both are integers\n"
         "of up to 64 bits. Pass them to a compiled function as 0-D tensors, since it traces each Python int apart.");
  define(m, "dropout", dropout, "x"_a, "p"_a = 0.5, "training"_a = true, keywords, optional("key"), out(),
         "Sets each element to 0 with probability p, and divides the others by 1 - p.\n\n"
         "It keeps the elements where random.bernoulli(key, 1 - p, x.shape) is true, and the gradient draws that mask\n"
         "again. Without training it gives the values of x. The key may be left out then, or if p is the number 0.");

  nb::module_ sub = m.def_submodule("random");
  define(sub, "key", on_device<random::key>, "seed"_a, keywords, out(), optional("device"),
         "The key for an integer seed, which is taken modulo 2**64.\n\n"
         "A key is a 0-D int64 tensor. What is drawn from it depends on the arguments alone, and lies on its device.\n"
         "Give each key to one function only, and get more with split or fold_in.");
  define(sub, "split", random::split, "key"_a, "shape"_a = 2, keywords, out(),
         "New keys, in a tensor of that shape. Key i, in row-major order, is fold_in(key, i).");
  define(sub, "fold_in", random::fold_in, "key"_a, "data"_a, keywords, out(),
         "A new key for each of the integers in data, such as the number of a step.");
  define(sub, "uniform", random::uniform, "key"_a, "shape"_a = nb::tuple(), "low"_a = 0.0, "high"_a = 1.0, keywords,
         optional("dtype"), out(),
         "Uniform on [low, high), as float32 by default. The bounds broadcast to shape.\n\n"
         "Each value has 23 random bits, or 53 in float64. Rounding never gives high, unless low is that.");
  define(sub, "normal", random::normal, "key"_a, "shape"_a = nb::tuple(), "mean"_a = 0.0, "std"_a = 1.0, keywords,
         optional("dtype"), out(),
         "Normal, as float32 by default. mean and std broadcast to shape.\n\n"
         "Values reach 6.6 standard deviations, or 9.4 in float64.");
  define(sub, "exponential", random::exponential, "key"_a, "shape"_a = nb::tuple(), "rate"_a = 1.0, keywords,
         optional("dtype"), out(), "Exponential with mean 1 / rate, as float32 by default. rate broadcasts to shape.");
  define(sub, "randint", random::randint, "key"_a, "shape"_a, "low"_a, "high"_a, keywords, optional("dtype"), out(),
         "Integers in [low, high), as int64 by default. The bounds broadcast to shape.\n\n"
         "The bias is below 2**-64. An empty range is an error, and so is one that does not fit the dtype.");
  define(sub, "bernoulli", random::bernoulli, "key"_a, "p"_a = 0.5, optional("shape"), keywords, out(),
         "True with probability p. The shape is that of p by default.\n\n"
         "It is uniform(key, shape) < p, which is drawn in float64 only if p is a float64 tensor.");
  define(sub, "categorical", random::categorical, "key"_a, "logits"_a, "axis"_a = -1, optional("shape"), keywords,
         out(),
         "int64 positions on axis, with the probabilities softmax(logits, axis).\n\n"
         "The other axes of logits give the shape, or broadcast to the one given. A logit of -inf is never drawn.\n"
         "A row that has a NaN, or only -inf, is an error.");
  define(sub, "permutation", permutation_of, "key"_a, "x"_a, "axis"_a = 0, keywords, out(),
         "The slices of x along axis, in a random order. An int n stands for arange(n).");
}

}  // namespace onefold::python
