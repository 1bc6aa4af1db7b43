#include "backends/cpu/interpreter/scan_functions.h"

#include <cmath>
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

}  // namespace

TileFunction scan_function(Reduction reduction, DType dtype) {
  if (reduction != Reduction::sum && reduction != Reduction::prod)
    throw std::logic_error(text("onefold: no loop for a running ", name_of(reduction)));
  const auto of_type = [&]<class T>(std::type_identity<T>) -> TileFunction {
    return reduction == Reduction::sum ? scan<T, Reduction::sum> : scan<T, Reduction::prod>;
  };
  if (!is_floating(dtype)) return visit_width(dtype, of_type);
  return dtype == DType::float32 ? of_type(std::type_identity<float>()) : of_type(std::type_identity<double>());
}

}  // namespace onefold
