// The one list of operators. Their signatures, docstrings and type stubs all come from it.

#include "arguments.h"
#include "onefold/onefold.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

using Unary = Tensor (*)(const Tensor&, Out);
using Binary = Tensor (*)(const Tensor&, const Tensor&, Out);
using Aligned = Tensor (*)(const Tensor&, const Tensor&, std::int64_t, Out);
using Reducing = Tensor (*)(const Tensor&, const Axes&, bool, Out);

constexpr nb::kw_only keywords;

auto optional(const char* name) { return nb::arg(name) = nb::none(); }
auto out() { return optional("out"); }

/// An argument of a call that names its device.
template <class T>
T brought_to(Device device, const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    if (argument.defined() && !argument.is_number()) return to_device(argument, device);
  } else if constexpr (std::is_same_v<T, Out>) {
    if (argument.tensor != nullptr && argument.tensor->device() != device) {
      fail(ErrorKind::value, "out must be on the device asked for, ", device, ", got ", argument.tensor->device());
    }
  }
  return argument;
}

/// `Function`, with a last parameter for the device.
template <auto Function>
constexpr auto on_device = []<class Result, class... Args>(Result (*)(Args...)) {
  return +[](Args... args, std::optional<Device> device) {
    if (!device) return Function(args...);
    const DeviceScope scope(*device);
    return Function(brought_to(*device, args)...);
  };
}(Function);

/// `on_device`, for a function that needs only the shape and dtype of its first argument, which is then not copied.
template <auto Function>
constexpr auto like_on_device = []<class... Args>(Tensor (*)(const Tensor&, Args...)) {
  return +[](const Tensor& x, Args... args, std::optional<Device> device) {
    if (!device || x.is_number() || x.device() == *device) return on_device<Function>(x, args..., device);
    const Tensor form = broadcast_to(on_device<empty>({}, x.dtype(), device), x.shape());
    return on_device<Function>(form, args..., device);
  };
}(Function);

constexpr const char* alignment =
    "\n\nThe operands are promoted and broadcast. The one of lower rank is aligned at the right when axis is -1, and\n"
    "otherwise starts at that axis of the other.";

void unary(nb::module_& m, const char* name, Unary function, const char* doc) {
  define(m, name, function, "x"_a, keywords, out(), doc);
}

void binary(nb::module_& m, const char* name, Binary function, const char* doc) {
  define(m, name, function, "x1"_a, "x2"_a, keywords, out(), doc);
}

void arithmetic(nb::module_& m, const char* name, Aligned function, const char* doc) {
  define(m, name, function, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(), text(doc, alignment).c_str());
}

void compare(nb::module_& m, const char* name, Aligned function, Neighbour neighbour, const char* symbol) {
  const auto call = [=](Argument<Tensor> x1, Argument<Tensor> x2, Argument<std::int64_t> axis, Argument<Out> target) {
    Tensor result = blaming(name, [&] {
      const auto [left, right] = compared_operands(x1.object, x2.object, neighbour);
      return function(left, right, convert(axis), convert(target));
    });
    return target.object.is_none() ? to_python(std::move(result)) : TensorObject(nb::borrow(target.object));
  };
  m.def(name, call, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(),
        text("x1 ", symbol, " x2, as bool. Integers compare exactly, whatever their dtypes.", alignment).c_str());
}

void reduction(nb::module_& m, const char* name, Reducing function, const char* doc) {
  define(m, name, function, "x"_a, optional("axis"), keywords, "keepdims"_a = false, out(), doc);
}

void bind_elementwise(nb::module_& m) {
  arithmetic(m, "add", add, "x1 + x2. Integers wrap.");
  arithmetic(m, "subtract", subtract, "x1 - x2. Integers wrap.");
  arithmetic(m, "multiply", multiply, "x1 * x2. Integers wrap.");
  arithmetic(m, "divide", divide, "x1 / x2. Integers give float32.");
  arithmetic(m, "floor_divide", floor_divide, "The floor of the exact quotient. Integer division by zero is an error.");
  arithmetic(m, "remainder", remainder, "x1 modulo x2, with the sign of x2. Integer division by zero is an error.");
  arithmetic(m, "maximum", maximum, "The larger operand. NaN propagates, and ties share the gradient.");
  arithmetic(m, "minimum", minimum, "The smaller operand. NaN propagates, and ties share the gradient.");
  arithmetic(m, "pow", pow, "x1 ** x2. Integer powers are exact, and their exponent must not be negative.");
  compare(m, "equal", equal, Neighbour::none, "==");
  compare(m, "not_equal", not_equal, Neighbour::none, "!=");
  compare(m, "less", less, Neighbour::above, "<");
  compare(m, "less_equal", less_equal, Neighbour::below, "<=");
  compare(m, "greater", greater, Neighbour::below, ">");
  compare(m, "greater_equal", greater_equal, Neighbour::above, ">=");

  unary(m, "negative", negative, "-x.");
  unary(m, "positive", positive, "+x, as a new tensor.");
  unary(m, "abs", abs, "The magnitude of x.");
  unary(m, "sign", sign, "-1, 0 or 1, and NaN for NaN.");
  unary(m, "square", square, "x * x.");
  unary(m, "reciprocal", reciprocal, "1 / x. Integers give float32.");
  define(m, "clip", clip, "x"_a, optional("min"), optional("max"), keywords, out(),
         "x held between the bounds that are given. NaN propagates. At a bound, the gradient goes to x.");

  unary(m, "exp", exp, "e ** x. Integers give float32.");
  unary(m, "expm1", expm1, "exp(x) - 1, accurate near 0.");
  unary(m, "log", log, "The natural logarithm. Integers give float32.");
  unary(m, "log1p", log1p, "log(1 + x), accurate near 0.");
  unary(m, "sqrt", sqrt, "The square root. Integers give float32.");
  unary(m, "rsqrt", rsqrt, "1 / sqrt(x).");
  unary(m, "sin", sin, "The sine of x radians.");
  unary(m, "cos", cos, "The cosine of x radians.");
  unary(m, "tan", tan, "The tangent of x radians.");
  unary(m, "tanh", tanh, "The hyperbolic tangent.");
  unary(m, "erf", erf, "The error function.");
  unary(m, "erfc", erfc, "1 - erf(x), accurate for large x.");
  binary(m, "atan2", atan2, "The angle of the point (x2, x1), in [-pi, pi].");
  binary(m, "copysign", copysign, "The magnitude of x1 with the sign of x2.");
  unary(m, "floor", floor, "Rounds down. The dtype is kept.");
  unary(m, "ceil", ceil, "Rounds up. The dtype is kept.");
  unary(m, "trunc", trunc, "Rounds toward zero. The dtype is kept.");
  unary(m, "round", round, "Rounds to the nearest integer, ties to even. The dtype is kept.");
}

void bind_logic(nb::module_& m) {
  define(m, "where", where, "condition"_a, "x1"_a, "x2"_a, keywords, out(),
         "x1 where the condition is nonzero, and x2 elsewhere. All three broadcast.");
  binary(m, "logical_and", logical_and, "Whether both are nonzero.");
  binary(m, "logical_or", logical_or, "Whether either is nonzero.");
  binary(m, "logical_xor", logical_xor, "Whether exactly one is nonzero.");
  unary(m, "logical_not", logical_not, "Whether x is zero.");
  binary(m, "bitwise_and", bitwise_and, "x1 & x2, for integers or bool.");
  binary(m, "bitwise_or", bitwise_or, "x1 | x2, for integers or bool.");
  binary(m, "bitwise_xor", bitwise_xor, "x1 ^ x2, for integers or bool.");
  unary(m, "bitwise_invert", bitwise_invert, "~x, for integers or bool.");
  binary(m, "bitwise_left_shift", bitwise_left_shift, "x1 << x2. A count outside [0, bits) shifts every bit out.");
  binary(m, "bitwise_right_shift", bitwise_right_shift,
         "x1 >> x2, keeping the sign. A count outside [0, bits) shifts every bit out.");
  unary(m, "isnan", isnan, "Whether x is NaN.");
  unary(m, "isinf", isinf, "Whether x is inf or -inf.");
  unary(m, "isfinite", isfinite, "Whether x is neither infinite nor NaN.");
  unary(m, "signbit", signbit, "Whether the sign bit is set, as it is in -0.0.");
}

void bind_reductions(nb::module_& m) {
  define(m, "sum", sum, "x"_a, optional("axis"), keywords, "keepdims"_a = false, optional("dtype"), out(),
         "The sum. x is first converted to dtype, if given; otherwise integers widen to 64 bits.");
  define(m, "prod", prod, "x"_a, optional("axis"), keywords, "keepdims"_a = false, optional("dtype"), out(),
         "The product. x is first converted to dtype, if given; otherwise integers widen to 64 bits.");
  define(m, "var", var, "x"_a, optional("axis"), keywords, "keepdims"_a = false, "correction"_a = 0.0, out(),
         "The sum of squared deviations over (count - correction), and NaN unless that is positive.");
  define(m, "std", onefold::std, "x"_a, optional("axis"), keywords, "keepdims"_a = false, "correction"_a = 0.0, out(),
         "The square root of var, also where the variance itself would overflow.");
  reduction(m, "mean", mean, "The mean. Integers give float32, and no elements give NaN.");
  reduction(m, "max", max, "The largest element. NaN propagates, ties share the gradient, an empty axis is an error.");
  reduction(m, "min", min, "The smallest element. NaN propagates, ties share the gradient, an empty axis is an error.");
  reduction(m, "argmax", argmax, "The int64 position of the first maximum or NaN, in row-major order over the axes.");
  reduction(m, "argmin", argmin, "The int64 position of the first minimum or NaN, in row-major order over the axes.");
  reduction(m, "any", any, "Whether any element is nonzero.");
  reduction(m, "all", all, "Whether every element is nonzero.");
  reduction(m, "logsumexp", logsumexp, "log(sum(exp(x))), without its overflow. No elements give -inf.");
}

void bind_along_an_axis(nb::module_& m) {
  define(m, "cumulative_sum", cumulative_sum, "x"_a, optional("axis"), keywords, optional("dtype"),
         "include_initial"_a = false, out(),
         "The running sums, with dtypes as for sum. include_initial puts a 0 first. Only a vector needs no axis.");
  define(m, "sort", sort, "x"_a, "axis"_a = -1, keywords, "descending"_a = false, "stable"_a = true, out(),
         "x in order along the axis. NaN counts as the largest, and equal elements always keep their order.");
  define(m, "argsort", argsort, "x"_a, "axis"_a = -1, keywords, "descending"_a = false, "stable"_a = true, out(),
         "The int64 positions from which sort takes its elements.");
}

DType result_type_of(const nb::args& arguments) {
  Tensors arrays;
  std::vector<DType> dtypes;
  for (const nb::handle argument : arguments) {
    if (is_array_like(argument)) {
      arrays.push_back(to_operand(argument));
    } else {
      dtypes.push_back(Conversion<DType>::from(argument));
    }
  }
  return result_type(arrays, dtypes);
}

void bind_creation(nb::module_& m) {
  const auto dtype = optional("dtype");
  const auto device = optional("device");
  define(m, "empty", on_device<empty>, "shape"_a, dtype, keywords, device, "Uninitialised; float32 by default.");
  define(m, "zeros", on_device<zeros>, "shape"_a, dtype, keywords, out(), device, "Zeros; float32 by default.");
  define(m, "ones", on_device<ones>, "shape"_a, dtype, keywords, out(), device, "Ones; float32 by default.");
  define(m, "full", on_device<full>, "shape"_a, "fill_value"_a, dtype, keywords, out(), device,
         "fill_value, broadcast to the shape. It sets the dtype unless one is given.");
  define(m, "empty_like", like_on_device<empty_like>, "x"_a, dtype, keywords, device,
         "Uninitialised, in the shape of x.");
  define(m, "zeros_like", like_on_device<zeros_like>, "x"_a, dtype, keywords, out(), device,
         "Zeros in the shape of x.");
  define(m, "ones_like", like_on_device<ones_like>, "x"_a, dtype, keywords, out(), device, "Ones in the shape of x.");
  define(m, "full_like", like_on_device<full_like>, "x"_a, "fill_value"_a, dtype, keywords, out(), device,
         "fill_value in the shape of x, and in its dtype unless one is given.");
  define(m, "arange", on_device<arange>, "start"_a, optional("stop"), "step"_a = 1, keywords, dtype, out(), device,
         "The numbers in [start, stop), step apart, or in [0, start). Integers give int64, and others float32.");
  define(m, "linspace", on_device<linspace>, "start"_a, "stop"_a, "num"_a, keywords, dtype, "endpoint"_a = true, out(),
         device, "num evenly spaced numbers from start. The last is exactly stop if endpoint is true.");
  define(m, "eye", on_device<eye>, "n_rows"_a, optional("n_cols"), keywords, "k"_a = 0, dtype, out(), device,
         "Ones on diagonal k, and zeros elsewhere.");
  define(m, "random_bits", on_device<random_bits>, "shape"_a, "seed"_a, "offset"_a = 0, keywords, out(), device,
         "Random uint32 from Threefry-2x32-20, the same on every device. Not for secrets.\n\n"
         "They are the elements of the seed's sequence from position offset on, in row-major order. Both are integers\n"
         "of up to 64 bits. Pass them to a compiled function as 0-D tensors, since it traces each Python int apart.");
  define(m, "astype", on_device<astype>, "x"_a, "dtype"_a, keywords, "copy"_a = true, out(), device,
         "Converts, rounding once. Floats become integers toward zero and saturate, with NaN as 0. Integers wrap.");
  unary(m, "copy", copy, "A new row-major tensor with the values of x.");
  define(m, "stop_gradient", stop_gradient, "x"_a, "x, as a constant to every gradient.");
  m.def(
      "result_type", [](const nb::args& all) { return blaming("result_type", [&] { return result_type_of(all); }); },
      "arrays_and_dtypes"_a, "The dtype that these tensors, numbers and dtypes promote to.");
}

Shape broadcast_shapes_of(const nb::args& arguments) {
  std::vector<Dims> shapes;
  for (const nb::handle shape : arguments) shapes.push_back(Conversion<Dims>::from(shape));
  return to_python(broadcast_shapes(shapes));
}

void bind_movement(nb::module_& m) {
  define(m, "reshape", reshape, "x"_a, "shape"_a, keywords, optional("copy"),
         "A view in this shape where the strides allow one, and otherwise a copy. One size may be -1.");
  define(m, "permute_dims", permute_dims, "x"_a, "axes"_a, "A view whose axis i is axis axes[i] of x.");
  define(m, "matrix_transpose", matrix_transpose, "x"_a, "A view with the last two axes swapped.");
  define(m, "moveaxis", moveaxis, "x"_a, "source"_a, "destination"_a, "A view with these axes moved.");
  define(m, "expand_dims", expand_dims, "x"_a, "axis"_a = 0, "A view with new axes of size 1 at these positions.");
  define(m, "squeeze", squeeze, "x"_a, optional("axis"), "A view without these axes of size 1, or without any.");
  define(m, "flip", flip, "x"_a, optional("axis"), "A view in reverse order along these axes, or along all.");
  define(m, "broadcast_to", broadcast_to, "x"_a, "shape"_a, "A view with axes of size 1 stretched to the shape.");
  define(m, "unstack", unstack, "x"_a, "axis"_a = 0, "One view for each position on the axis, without that axis.");
  m.def(
      "broadcast_shapes",
      [](const nb::args& shapes) { return blaming("broadcast_shapes", [&] { return broadcast_shapes_of(shapes); }); },
      "shapes"_a, "The shape that all of these broadcast to.");
  define(m, "concat", concat, "arrays"_a, "axis"_a.none() = 0, keywords, out(),
         "Joins tensors along an axis, promoting them. With axis None, it flattens them first.");
  define(m, "stack", stack, "arrays"_a, "axis"_a = 0, keywords, out(), "Joins tensors of one shape along a new axis.");
  define(m, "tril", tril, "x"_a, "k"_a = 0, keywords, out(), "Zeroes what lies above diagonal k of the last two axes.");
  define(m, "triu", triu, "x"_a, "k"_a = 0, keywords, out(), "Zeroes what lies below diagonal k of the last two axes.");
  define(m, "diag", diag, "x"_a, "offset"_a = 0, "padding_value"_a = 0, keywords, out(),
         "A vector gives a square matrix with it on diagonal `offset`, and padding_value elsewhere.\n\n"
         "A matrix gives a copy of that diagonal, which is empty when the offset lies beyond the matrix.");
  define(m, "take", take, "x"_a, "indices"_a, optional("axis"), keywords, out(),
         "The elements at these positions of the axis, or of the flattened tensor.");
  define(m, "take_along_axis", take_along_axis, "x"_a, "indices"_a, "axis"_a = -1, keywords, out(),
         "result[i, j, k] = x[i, indices[i, j, k], k] for axis 1. The other axes broadcast.");
  define(m, "embedding", embedding, "input"_a, "weight"_a, keywords, out(),
         "The rows of weight that input names. An id outside [0, rows) is an error.");
}

void bind_linear_algebra(nb::module_& m) {
  binary(m, "matmul", matmul, "The matrix product over the last two axes; the others broadcast. Vectors are allowed.");
  define(m, "vecdot", vecdot, "x1"_a, "x2"_a, keywords, "axis"_a = -1, out(), "The sum of x1 * x2 along the axis.");
  define(m, "p_norm", p_norm, "x"_a, "porder"_a = 2.0, "axis"_a = -1, "epsilon"_a = 1e-12, "keepdim"_a = false,
         "asvector"_a = false, keywords, out(),
         "linalg.vector_norm with Paddle's parameters: over one axis, or all with asvector. epsilon has no effect.");
  nb::module_ extension = m.def_submodule("linalg");
  define(extension, "vector_norm", linalg::vector_norm, "x"_a, keywords, optional("axis"), "keepdims"_a = false,
         "ord"_a = 2, out(),
         "sum(abs(x) ** ord) ** (1 / ord), with no overflow or underflow when the result fits.\n\n"
         "Order 0 counts the nonzero elements, and inf and -inf give the largest and smallest magnitude. The\n"
         "gradient is 0 at an element that is 0, and wherever the norm is 0.");
}

void bind_neural(nb::module_& m) {
  unary(m, "relu", relu, "maximum(x, 0), with gradient 0 at 0.");
  unary(m, "sigmoid", sigmoid, "1 / (1 + exp(-x)).");
  unary(m, "softplus", softplus, "log(1 + exp(x)), without its overflow.");
  unary(m, "silu", silu, "x * sigmoid(x).");
  define(m, "gelu", gelu, "x"_a, "approximate"_a = "none", keywords, out(),
         "x times the normal distribution function of x. approximate is 'none' or 'tanh'.");
  define(m, "softmax", softmax, "x"_a, "axis"_a = -1, keywords, out(), "exp(x) / sum(exp(x)), without its overflow.");
  define(m, "log_softmax", log_softmax, "x"_a, "axis"_a = -1, keywords, out(),
         "log(softmax(x)), without its underflow.");
  define(m, "linear", linear, "x"_a, "weight"_a, optional("bias"), keywords, out(), "x @ weight.T + bias.");
  define(m, "rms_norm", rms_norm, "x"_a, optional("weight"), optional("eps"), keywords, out(),
         "x / sqrt(mean(x ** 2) + eps) * weight, over the last axis or the axes of weight.\n\n"
         "Without eps, it is the machine epsilon of float32, or of float64 for float64.");
  define(m, "layer_norm", layer_norm, "x"_a, optional("weight"), optional("bias"), "eps"_a = 1e-5, keywords, out(),
         "(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last axis or the axes of weight.");
  define(m, "rotary_embedding", rotary_embedding, "x"_a, "cos"_a, "sin"_a, "conj"_a = false, "interleaved"_a = false,
         keywords, optional("position_ids"), optional("rotary_dim"), out(),
         "Turns each pair (a, b) of the last axis into (a cos - b sin, a sin + b cos).\n\n"
         "The first W = rotary_dim channels are turned (all, by default). Pairs are (j, j + W/2), or (2j, 2j + 1)\n"
         "when interleaved. conj turns the other way. cos and sin are W/2 wide and broadcast against x; with\n"
         "position_ids they are [P, W/2], and the rows that the ids name are used.");
  define(m, "rotary_tables", on_device<rotary_tables>, "length"_a, "dim"_a, "base"_a = 10000.0,
         "dtype"_a = DType::float32, keywords, optional("device"),
         "(cos, sin), each [length, dim/2], of the angles position * base ** (-2j / dim), computed in float64.");
  define(m, "scaled_dot_product_attention", scaled_dot_product_attention, "query"_a, "key"_a, "value"_a,
         optional("attn_mask"), keywords, "is_causal"_a = false, optional("scale"), "enable_gqa"_a = false, out(),
         "softmax(query @ key.mT * scale + mask) @ value. scale is 1 / sqrt(width) by default.\n\n"
         "A bool attn_mask is true where a query may see a key; any other is added to the scores. is_causal lets\n"
         "query i see keys 0 to i. With enable_gqa, each head (axis -3) of key and value serves a run of query heads.");
}

}  // namespace

void bind_operators(nb::module_& module) {
  bind_elementwise(module);
  bind_logic(module);
  bind_reductions(module);
  bind_along_an_axis(module);
  bind_creation(module);
  bind_movement(module);
  bind_linear_algebra(module);
  bind_neural(module);
}

}  // namespace onefold::python
