#include "onefold/ops/sets.h"

#include <algorithm>
#include <array>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/cumulative.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/searching.h"
#include "onefold/ops/sorting.h"
#include "ops/support/broadcasting.h"
#include "ops/support/comparing.h"
#include "ops/support/masks.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

Tensor is_among(const Tensor& x1, const Tensor& x2) {
  constexpr std::int64_t most_to_try_in_turn = 32;
  if (x2.ndim() == 0) return x1 == x2;  // which keeps a number's exactness
  const Tensor candidates = in_line(x2);
  if (x2.size() <= most_to_try_in_turn || is_complex(x1.dtype()) || is_complex(x2.dtype())) {
    const Tensor queries = x1.ndim() == 0 ? x1 : in_line(x1);
    return reshape(any(queries == expand_dims(candidates, 1), 0), x1.shape());
  }
  const Tensor sorted = sort(candidates);
  return x1 == take(sorted, minimum(searchsorted(sorted, x1), x2.size() - 1));
}

/// A stable order of a line, in which equal elements are neighbours.
Tensor grouping_order(const Tensor& line) {
  if (!is_complex(line.dtype())) return argsort(line);
  const Tensor minor = argsort(of_one<Primitive::imag>(line));
  return take(minor, argsort(take(of_one<Primitive::real>(line), minor)));
}

/// The elements of a tensor, sorted into runs of equal ones.
class Runs {
 public:
  explicit Runs(const Tensor& x) : x_(x) {
    static const Composite op("runs", [](const Tensor& x) {
      const Tensor line = in_line(convert(x, Domain::any));
      const Tensor order = grouping_order(line);
      const Tensor sorted = take(line, order);
      return std::array{order, (primitive::iota(x.size(), DType::int64) == 0) | (sorted != roll(sorted, {1}))};
    });
    const auto [order, is_start] = op(x);
    order_ = order;
    is_start_ = is_start;
    starts_ = true_positions(is_start, count_on_host(is_start, "call it outside"));
    indices_ = take(order, starts_);
  }

  Tensor values(Out out = {}) const { return take(x_, indices_, std::nullopt, out); }
  const Tensor& indices() const { return indices_; }
  Tensor counts() const { return diff(starts_, 1, 0, {}, x_.size()); }

  Tensor inverse_indices() const {
    static const Composite op("run_numbers", [](const Tensor& order, const Tensor& is_start, const Dims& shape) {
      return reshape(primitive::scatter(zeros_like(order), order, cumulative_sum(is_start) - 1, 0, ScatterMode::set),
                     shape);
    });
    return op(order_, is_start_, x_.shape());
  }

 private:
  Tensor x_;
  Tensor order_;
  Tensor is_start_;
  Tensor starts_;
  Tensor indices_;
};

}  // namespace

Tensor isin(const Tensor& x1, const Tensor& x2, bool invert, Out out) {
  static const Composite op("isin", [](const Tensor& x1, const Tensor& x2, bool invert) {
    const Tensor found = convert(is_among(comparable(x1, x2), comparable(x2, x1)), DType::bool_);
    return invert ? ~found : found;
  });
  return op(x1, x2, invert, out);
}

UniqueAll unique_all(const Tensor& x) {
  return blaming("unique_all", [&] {
    const Runs runs(x);
    return UniqueAll{runs.values(), runs.indices(), runs.inverse_indices(), runs.counts()};
  });
}

UniqueCounts unique_counts(const Tensor& x) {
  return blaming("unique_counts", [&] {
    const Runs runs(x);
    return UniqueCounts{runs.values(), runs.counts()};
  });
}

UniqueInverse unique_inverse(const Tensor& x) {
  return blaming("unique_inverse", [&] {
    const Runs runs(x);
    return UniqueInverse{runs.values(), runs.inverse_indices()};
  });
}

Tensor unique_values(const Tensor& x, Out out) {
  return blaming("unique_values", [&] { return Runs(x).values(out); });
}

}  // namespace onefold

namespace onefold::sampling {

static const StatedSamples stated([](Sampler& sample) {
  sample("isin", with_vector, exact);
  sample("unique_all", {small}, exact).result(1);
  sample("unique_counts", {small}, exact).result(1);
  sample("unique_inverse", {small}, exact).result(1);
  sample("unique_values", {small}, exact);
});

}  // namespace onefold::sampling
