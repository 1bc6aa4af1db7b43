#include "onefold/ops/interpolation.h"

#include "listing.h"

namespace onefold::python {
namespace {

struct Factors {
  std::vector<double> values;
};

}  // namespace

template <>
struct Conversion<Factors> {
  static constexpr auto name = const_name("float | collections.abc.Sequence[float]");
  static Factors from(nb::handle object, Siblings /*siblings*/) {
    if (object.is_none()) return {};
    if (!is_list_or_tuple(object)) return {{Conversion<double>::from(object)}};
    Factors factors;
    for (const nb::handle item : object) factors.values.push_back(Conversion<double>::from(item));
    return factors;
  }
};

void bind_interpolation(nb::module_& m) {
  const auto with_optionals =
      +[](const Tensor& x, const std::optional<Dims>& size, const Factors& scale_factor, std::string_view mode,
          std::optional<bool> align_corners, std::optional<bool> recompute_scale_factor, Out out) {
        return interpolate(x, size.value_or(Dims()), scale_factor.values, mode, align_corners.value_or(false),
                           recompute_scale_factor.value_or(false), out);
      };
  define(
      m, "interpolate", with_optionals, "x"_a, optional("size"), optional("scale_factor"), "mode"_a = "nearest",
      optional("align_corners"), optional("recompute_scale_factor"), keywords, out(),
      "Resizes the 1 to 3 spatial axes of x [batch, channels, spatial...]. Give either size\n"
      "or scale_factor, with one value or one for each axis. A factor gives floor(size * factor) elements, and sets\n"
      "their spacing, step, unless recompute_scale_factor.\n\n"
      "Element i is x at floor(i * step) in mode 'nearest', and at floor((i + 0.5) * step) in 'nearest-exact'.\n"
      "'linear', 'bilinear' and 'trilinear' (1, 2 and 3 axes) and 'bicubic' (2 axes, a = -0.75) interpolate at\n"
      "(i + 0.5) * step - 0.5, with the edges repeated outward. With align_corners they put the first and last\n"
      "elements on those of x instead. 'area' is adaptive average pooling. Nothing is filtered against aliasing.\n\n"
      "The nearest modes take any dtype, and the others real floating-point. The linear modes leave alone an axis\n"
      "that keeps its size. The nearest modes round the product to float32 on axes of up to 2^20 elements, as\n"
      "PyTorch does for float32. For a small 2-D result, PyTorch's 'nearest' ignores a factor that keeps or doubles\n"
      "a size, such as 2.1 on 5 elements. Here the formula holds at every size.");
}

}  // namespace onefold::python
