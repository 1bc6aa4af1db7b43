#include "backends/cpu/interpreter/scan_functions.h"

#include <cmath>
#include <functional>
#include <stdexcept>

namespace onefold {
namespace {

template <class T>
struct Carry {
  T total;
  T lost;  ///< To rounding. Each sum takes it along, so a long row does not drift.
};

template <class T, Reduction Which>
void scan(void* out, const void* terms, const void* carry_in, const void* carry_out, std::int64_t count) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;
  auto [total, lost] =
      carry_in != nullptr ? *static_cast<const Carry<T>*>(carry_in) : Carry<T>{Which == Reduction::prod, 0};
  for (std::int64_t i = 0; i < count; ++i) {
    const Wide term = static_cast<const T*>(terms)[i];
    const auto next = static_cast<T>(Which == Reduction::sum ? total + term : total * term);
    if constexpr (std::is_floating_point_v<T> && Which == Reduction::sum) {
      const T taken = next - total;
      lost = std::isfinite(next) ? lost + ((total - (next - taken)) + (term - taken)) : 0;
    }
    total = next;
    static_cast<T*>(out)[i] = Which == Reduction::sum ? next + lost : next;
  }
  *static_cast<Carry<T>*>(const_cast<void*>(carry_out)) = {total, lost};
}

template <class T, class Precedes>
void scan_extremes(void* out, const void* terms, const void* carry_in, const void* carry_out, std::int64_t count) {
  T extreme = *static_cast<const T*>(carry_in != nullptr ? carry_in : terms);
  for (std::int64_t i = 0; i < count; ++i) {
    const T term = static_cast<const T*>(terms)[i];
    if (Precedes()(term, extreme) || std::isnan(term)) extreme = term;
    static_cast<T*>(out)[i] = extreme;
  }
  *static_cast<T*>(const_cast<void*>(carry_out)) = extreme;
}

template <class Precedes>
TileFunction extremes_function(DType dtype) {
  if (dtype == DType::int32) return scan_extremes<std::int32_t, Precedes>;
  if (dtype == DType::int64) return scan_extremes<std::int64_t, Precedes>;
  if (dtype == DType::float32) return scan_extremes<float, Precedes>;
  if (dtype == DType::float64) return scan_extremes<double, Precedes>;
  throw std::logic_error(text("onefold: no loop for the running extremes of ", dtype));
}

}  // namespace

TileFunction scan_function(Reduction reduction, DType dtype) {
  if (reduction == Reduction::max) return extremes_function<std::greater<>>(dtype);
  if (reduction == Reduction::min) return extremes_function<std::less<>>(dtype);
  const auto of_type = [&]<class T>(std::type_identity<T>) -> TileFunction {
    return reduction == Reduction::sum ? scan<T, Reduction::sum> : scan<T, Reduction::prod>;
  };
  if (!is_floating(dtype)) return visit_width(dtype, of_type);
  return dtype == DType::float32 ? of_type(std::type_identity<float>()) : of_type(std::type_identity<double>());
}

}  // namespace onefold
