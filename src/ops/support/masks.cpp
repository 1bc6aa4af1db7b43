#include "ops/support/masks.h"

#include "onefold/composite.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/searching.h"
#include "ops/support/promotion.h"
#include "ops/support/shapes.h"

namespace onefold::ops {

void check_readable(const Tensor& data, std::string_view remedy) {
  check(
      !data.is_traced(), ErrorKind::trace,
      "the shape of the result depends on data, which is not known under compile or vmap, or in a composite: ", remedy);
}

std::int64_t count_on_host(const Tensor& mask, std::string_view remedy) {
  const Tensor count = count_nonzero(mask);
  check_readable(count, remedy);
  return count.item<std::int64_t>();
}

Tensor true_positions(const Tensor& mask, std::int64_t size) {
  // The CPU has a routine for it.
  static const Composite in_vector("true_places", [](const Tensor& chosen, std::int64_t size) {
    const Tensor rank = primitive::scan(convert(chosen, counting_dtype(chosen.size())), 0);
    // Place 0 takes all that is not wanted.
    const Tensor place = convert(where(chosen & (rank <= size), rank, 0), DType::int64);
    const Tensor numbers = primitive::iota(chosen.size(), DType::int64);
    return narrowed(primitive::scatter(full({size + 1}, -1), place, numbers, 0, ScatterMode::set), 0, 1, size);
  });
  static const Composite op("true_positions", [](const Tensor& mask, std::int64_t size) {
    return in_vector(in_line(convert(mask, DType::bool_)), size);
  });
  return op(mask, size);
}

}  // namespace onefold::ops
