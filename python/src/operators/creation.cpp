#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"

#include "listing.h"

namespace onefold::python {
namespace {

/// `on_device`, for a function that needs only the shape and dtype of its first argument, which is then not copied.
template <auto Function>
constexpr auto like_on_device = []<class... Args>(Tensor (*)(const Tensor&, Args...)) {
  return +[](const Tensor& x, Args... args, std::optional<Device> device) {
    if (!device || x.is_number() || x.device() == *device) return on_device<Function>(x, args..., device);
    const Tensor form = broadcast_to(on_device<empty>({}, x.dtype(), device), x.shape());
    return on_device<Function>(form, args..., device);
  };
}(Function);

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

}  // namespace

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
         device,
         "num evenly spaced numbers from start. The last is exactly stop if endpoint is true.\n\n"
         "The dtype is float32 unless given, or complex64 if an end is complex.");
  define(m, "eye", on_device<eye>, "n_rows"_a, optional("n_cols"), keywords, "k"_a = 0, dtype, out(), device,
         "Ones on diagonal k, and zeros elsewhere.");
  define(m, "astype", on_device<astype>, "x"_a, "dtype"_a, keywords, "copy"_a = true, out(), device,
         "Converts, rounding once. Floats become integers toward zero and saturate, with NaN as 0. Integers wrap.\n\n"
         "A complex tensor may become only complex or bool: take real or abs first.");
  unary(m, "copy", copy, "A new row-major tensor with the values of x.");
  define(m, "stop_gradient", stop_gradient, "x"_a, "x, as a constant to every gradient.");
  m.def(
      "result_type", [](const nb::args& all) { return blaming("result_type", [&] { return result_type_of(all); }); },
      "arrays_and_dtypes"_a, "The dtype that these tensors, numbers and dtypes promote to.");
}

}  // namespace onefold::python
