#include "ops/support/loss_terms.h"

#include "onefold/ops/reduction.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/hyperparameters.h"

namespace onefold::ops {

Total total_named(std::string_view loss, std::string_view reduction, bool has_batchmean) {
  if (reduction == "mean") return Total::mean;
  if (reduction == "sum") return Total::sum;
  if (reduction == "none") return Total::none;
  blaming(loss, [&] {
    check(has_batchmean && reduction == "batchmean", ErrorKind::value, "reduction must be ",
          has_batchmean ? R"("batchmean", )" : "", R"("mean", "sum" or "none", got ")", reduction, '"');
  });
  return Total::batchmean;
}

Tensor total_of(const Tensor& terms, Total total, DType dtype) {
  if (total == Total::none) return convert(terms, dtype);
  if (total == Total::mean) return convert(mean(terms), dtype);
  const bool divides = total == Total::batchmean && terms.ndim() > 0;
  return convert(divides ? sum(widened(terms)) / terms.shape(0) : sum(terms), dtype);
}

Tensor fitted(std::string_view name, const Tensor& x, const Tensor& model) {
  check(broadcasts_to(x.shape(), model.shape()), ErrorKind::shape, name, " must broadcast to shape ", model.shape(),
        ", got ", x.shape());
  return stretched(real_as(x, model.dtype()), model.shape());
}

Tensor checked(const Tensor& x, const Tensor& is_wrong, Requirement requirement) {
  const Tensor bits = primitive::bitcast(x, x.dtype() == DType::float64 ? DType::int64 : DType::int32);
  return where(primitive::require(bits, ~is_wrong, requirement) == bits, x, 0);
}

Tensor weighted(const Tensor& weight, const Tensor& x) { return weight * where((weight == 0) & isinf(x), 0, x); }

}  // namespace onefold::ops
