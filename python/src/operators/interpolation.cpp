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
  define(m, "lerp", lerp, "start"_a, "end"_a, "weight"_a, keywords, out(),
         "start + weight * (end - start), which for finite operands is exactly start at 0 and end at 1.");
  define(m, "grid_sample", grid_sample, "x"_a, "grid"_a, "mode"_a = "bilinear", "padding_mode"_a = "zeros",
         "align_corners"_a = false, keywords, out(),
         "The values of x [N, C, 2 or 3 spatial axes] at the points of grid [N, sizes..., 2 or 3].\n\n"
         "A point lists its coordinates from the last axis to the first. -1 and 1 are the outer edges of an axis, or\n"
         "with align_corners the centres of its end elements. mode is 'bilinear', 'nearest' or, for 2 axes,\n"
         "'bicubic'. Outside x, padding_mode gives 'zeros', the 'border' element, or the 'reflection' about the edge.");
}

}  // namespace onefold::python
