#include "onefold/ops/convolution.h"

#include <string>

#include "listing.h"

namespace onefold::python {

template <>
struct Conversion<ConvPadding> {
  static constexpr auto name = Conversion<Dims>::name + const_name(" | str");
  static ConvPadding from(nb::handle object, Siblings /*siblings*/) {
    if (PyUnicode_Check(object.ptr())) return Conversion<std::string_view>::from(object);
    return Conversion<Dims>::from(object);
  }
};

namespace {

void convolution(nb::module_& m, const char* name, decltype(&conv1d) function, std::string_view axes) {
  const std::string doc = text(
      "The cross-correlation of x [batch, channels, ", axes,
      "] with weight [out, channels / groups, kernel...],\n"
      "plus bias [out]. The batch axis is optional, and the operands must promote to a real floating-point dtype.\n\n"
      "stride, padding and dilation have one value, or one for each spatial axis. padding is the number of zeros at\n"
      "each end, 'valid' for none, or 'same' to keep the sizes at a stride of 1, with an odd zero at the end. Each of\n"
      "the groups of output channels sees only its own group of the channels of x.");
  define(m, name, function, "x"_a, "weight"_a, optional("bias"), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
         "groups"_a = 1, keywords, out(), doc.c_str());
}

void transposed(nb::module_& m, const char* name, decltype(&conv_transpose1d) function, std::string_view axes) {
  const std::string doc = text(
      "The transposed convolution of x [batch, channels, ", axes,
      "] with weight\n"
      "[channels, out / groups, kernel...], plus bias [out]: the gradient of the convolution with the same arguments.\n"
      "The batch axis is optional, and the operands must promote to a real floating-point dtype.\n\n"
      "A size becomes (size - 1) * stride + (kernel - 1) * dilation + 1 - 2 * padding + output_padding, where\n"
      "output_padding must be less than the stride or the dilation.");
  define(m, name, function, "x"_a, "weight"_a, optional("bias"), "stride"_a = 1, "padding"_a = 0,
         "output_padding"_a = 0, "groups"_a = 1, "dilation"_a = 1, keywords, out(), doc.c_str());
}

}  // namespace

void bind_convolution(nb::module_& m) {
  convolution(m, "conv1d", conv1d, "length");
  convolution(m, "conv2d", conv2d, "height, width");
  convolution(m, "conv3d", conv3d, "depth, height, width");
  transposed(m, "conv_transpose1d", conv_transpose1d, "length");
  transposed(m, "conv_transpose2d", conv_transpose2d, "height, width");
  transposed(m, "conv_transpose3d", conv_transpose3d, "depth, height, width");
  define(m, "unfold", unfold, "x"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1, keywords,
         out(),
         "The windows that conv2d sees in the real floating-point x [batch, channels, height, width], as columns:\n"
         "[batch, channels * taps, windows], with taps and windows in row-major order. The batch axis is optional.");
  define(m, "fold", fold, "x"_a, "output_size"_a, "kernel_size"_a, "dilation"_a = 1, "padding"_a = 0, "stride"_a = 1,
         keywords, out(),
         "The transpose of unfold: adds the columns of x [batch, channels * taps, windows] up at their places in an\n"
         "image [batch, channels, *output_size]. The batch axis is optional.");
}

}  // namespace onefold::python
