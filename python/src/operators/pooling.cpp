#include "onefold/ops/pooling.h"

#include <string>

#include "listing.h"

namespace onefold::python {
namespace {

/// An `output_size` that may have None for an axis that keeps its size.
struct OutputSize {
  Dims sizes;
};

}  // namespace

template <>
struct Conversion<OutputSize> {
  static constexpr auto name = const_name("int | collections.abc.Sequence[int | None]");
  static OutputSize from(nb::handle object, Siblings /*siblings*/) {
    if (!is_list_or_tuple(object)) return {Conversion<Dims>::from(object)};
    Dims sizes;
    for (const nb::handle item : object) sizes.push_back(item.is_none() ? -1 : Conversion<std::int64_t>::from(item));
    return {sizes};
  }
};

namespace {

template <auto Function>
constexpr auto with_optional_stride =
    []<class Result, class... Rest>(Result (*)(const Tensor&, const Dims&, const Dims&, Rest...)) {
      return +[](const Tensor& x, const Dims& kernel_size, const std::optional<Dims>& stride, Rest... rest) {
        return Function(x, kernel_size, stride.value_or(Dims()), rest...);
      };
    }(Function);

template <auto Function>
constexpr auto with_output_size = []<class Result, class... Rest>(Result (*)(const Tensor&, const Dims&, Rest...)) {
  return +[](const Tensor& x, const OutputSize& output_size, Rest... rest) {
    return Function(x, output_size.sizes, rest...);
  };
}(Function);

constexpr const char* windows =
    "\n\nkernel_size, stride and padding have one value, or one for each spatial axis. stride is kernel_size by "
    "default,\n"
    "and padding is at most half of a window. With ceil_mode, a last window may pass the end of an axis if it starts\n"
    "before the padding there.";
constexpr const char* bins =
    "\n\noutput_size has one value, or one for each spatial axis, where None or -1 keeps a size. Of n windows on an "
    "axis,\n"
    "window i runs from floor(i * size / n) up to ceil((i + 1) * size / n).";
constexpr const char* ties =
    "\n\nNaN propagates. Unlike in max, ties do not share the gradient: it all goes to the first largest element, or "
    "the\n"
    "first NaN, in row-major order.";
constexpr const char* counts =
    "\n\nThe padding counts as zeros if count_include_pad, and what ceil_mode adds never counts. divisor_override "
    "takes the\n"
    "place of the count.";

constexpr std::array axes{"length", "height, width", "depth, height, width"};

std::string of_windows(std::string_view what, int rank) {
  return text(what, " of each window of x [batch, channels, ", axes[rank - 1],
              "].\n"
              "The batch axis is optional, and the dtype must be real floating-point.");
}

std::string with_indices(std::string_view name) {
  return text("The result of ", name.substr(0, name.find("_with")),
              ", and the int64 position of each maximum among the spatial axes of x,\ncounted in row-major order.",
              ties);
}

template <class Function>
void max_pool(nb::module_& m, const char* name, Function function, int rank) {
  define(m, name, function, "x"_a, "kernel_size"_a, optional("stride"), "padding"_a = 0, "dilation"_a = 1,
         "ceil_mode"_a = false, keywords, out(), text(of_windows("The largest element", rank), windows, ties).c_str());
}

template <class Function>
void max_pool_with_indices(nb::module_& m, const char* name, Function function) {
  define(m, name, function, "x"_a, "kernel_size"_a, optional("stride"), "padding"_a = 0, "dilation"_a = 1,
         "ceil_mode"_a = false, with_indices(name).c_str());
}

template <class Function>
void avg_pool(nb::module_& m, const char* name, Function function, int rank) {
  define(m, name, function, "x"_a, "kernel_size"_a, optional("stride"), "padding"_a = 0, "ceil_mode"_a = false,
         "count_include_pad"_a = true, optional("divisor_override"), keywords, out(),
         text(of_windows("The mean", rank), windows, counts).c_str());
}

template <class Function>
void adaptive(nb::module_& m, const char* name, Function function, const std::string& doc) {
  define(m, name, function, "x"_a, "output_size"_a, keywords, out(), doc.c_str());
}

template <class Function>
void adaptive_with_indices(nb::module_& m, const char* name, Function function) {
  define(m, name, function, "x"_a, "output_size"_a, with_indices(name).c_str());
}

}  // namespace

void bind_pooling(nb::module_& m) {
  const auto means = [](int rank) { return text(of_windows("The mean", rank), bins); };
  const auto maxima = [](int rank) { return text(of_windows("The largest element", rank), bins, ties); };
  max_pool(m, "max_pool1d", with_optional_stride<max_pool1d>, 1);
  max_pool(m, "max_pool2d", with_optional_stride<max_pool2d>, 2);
  max_pool(m, "max_pool3d", with_optional_stride<max_pool3d>, 3);
  max_pool_with_indices(m, "max_pool1d_with_indices", with_optional_stride<max_pool1d_with_indices>);
  max_pool_with_indices(m, "max_pool2d_with_indices", with_optional_stride<max_pool2d_with_indices>);
  max_pool_with_indices(m, "max_pool3d_with_indices", with_optional_stride<max_pool3d_with_indices>);
  avg_pool(m, "avg_pool1d", with_optional_stride<avg_pool1d>, 1);
  avg_pool(m, "avg_pool2d", with_optional_stride<avg_pool2d>, 2);
  avg_pool(m, "avg_pool3d", with_optional_stride<avg_pool3d>, 3);
  adaptive(m, "adaptive_avg_pool1d", with_output_size<adaptive_avg_pool1d>, means(1));
  adaptive(m, "adaptive_avg_pool2d", with_output_size<adaptive_avg_pool2d>, means(2));
  adaptive(m, "adaptive_avg_pool3d", with_output_size<adaptive_avg_pool3d>, means(3));
  adaptive(m, "adaptive_max_pool1d", with_output_size<adaptive_max_pool1d>, maxima(1));
  adaptive(m, "adaptive_max_pool2d", with_output_size<adaptive_max_pool2d>, maxima(2));
  adaptive(m, "adaptive_max_pool3d", with_output_size<adaptive_max_pool3d>, maxima(3));
  adaptive_with_indices(m, "adaptive_max_pool1d_with_indices", with_output_size<adaptive_max_pool1d_with_indices>);
  adaptive_with_indices(m, "adaptive_max_pool2d_with_indices", with_output_size<adaptive_max_pool2d_with_indices>);
  adaptive_with_indices(m, "adaptive_max_pool3d_with_indices", with_output_size<adaptive_max_pool3d_with_indices>);
}

}  // namespace onefold::python
