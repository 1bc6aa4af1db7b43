#include "onefold/ops/sets.h"

#include <algorithm>
#include <array>
#include <tuple>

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
  const Tensor queries = x1.ndim() == 0 ? x1 : in_line(x1);
  if (x2.size() <= most_to_try_in_turn || is_complex(x1.dtype()) || is_complex(x2.dtype())) {
    return reshape(any(queries == expand_dims(candidates, 1), 0), x1.shape());
  }
  // The CPU has a routine for it.
  static const Composite op("membership", [](const Tensor& queries, const Tensor& members) {
    const Tensor sorted = sort(members);
    return queries == take(sorted, minimum(searchsorted(sorted, queries), members.size() - 1));
  });
  return reshape(op(queries, candidates), x1.shape());
}

/// A stable order of a line, in which equal elements are neighbours.
Tensor grouping_order(const Tensor& line) {
  if (!is_complex(line.dtype())) return argsort(line);
  const Tensor minor = argsort(of_one<Primitive::imag>(line));
  return take(minor, argsort(take(of_one<Primitive::real>(line), minor)));
}

/// Whether each element of a line differs from the one before it.
Tensor starts_run(const Tensor& line) {
  if (line.size() == 0) return zeros({0}, DType::bool_);
  const std::int64_t rest = line.size() - 1;
  return concat({ones({1}, DType::bool_), narrowed(line, 0, 1, rest) != narrowed(line, 0, 0, rest)});
}

/// The elements of a tensor, sorted into runs of equal ones.
class Runs {
 public:
  /// The sort is faster without `finds_indices`.
  Runs(const Tensor& x, bool finds_indices) : shape_(x.shape()) {
    static const Composite by_order("runs", [](const Tensor& x) {
      const Tensor line = in_line(convert(x, Domain::any));
      const Tensor order = grouping_order(line);
      const Tensor sorted = take(line, order);
      return std::array{order, sorted, starts_run(sorted)};
    });
    static const Composite of_sorted("run_starts", starts_run);
    if (finds_indices || is_complex(x.dtype())) {
      std::tie(order_, sorted_, is_start_) = std::tuple_cat(by_order(x));
    } else {
      sorted_ = sort(in_line(x));
      is_start_ = of_sorted(sorted_);
    }
    starts_ = true_positions(is_start_, count_on_host(is_start_, "call it outside"));
  }

  Tensor values(Out out = {}) const { return take(sorted_, starts_, std::nullopt, out); }
  Tensor indices() const { return take(order_, starts_); }
  Tensor counts() const { return diff(starts_, 1, 0, {}, sorted_.size()); }

  Tensor inverse_indices() const {
    static const Composite op("run_numbers", [](const Tensor& order, const Tensor& is_start, const Dims& shape) {
      return reshape(primitive::scatter(zeros_like(order), order, cumulative_sum(is_start) - 1, 0, ScatterMode::set),
                     shape);
    });
    return op(order_, is_start_, shape_);
  }

 private:
  Dims shape_;
  Tensor sorted_;
  Tensor order_;
  Tensor is_start_;
  Tensor starts_;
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
    const Runs runs(x, true);
    return UniqueAll{runs.values(), runs.indices(), runs.inverse_indices(), runs.counts()};
  });
}

UniqueCounts unique_counts(const Tensor& x) {
  return blaming("unique_counts", [&] {
    const Runs runs(x, false);
    return UniqueCounts{runs.values(), runs.counts()};
  });
}

UniqueInverse unique_inverse(const Tensor& x) {
  return blaming("unique_inverse", [&] {
    const Runs runs(x, true);
    return UniqueInverse{runs.values(), runs.inverse_indices()};
  });
}

Tensor unique_values(const Tensor& x, Out out) {
  return blaming("unique_values", [&] { return Runs(x, false).values(out); });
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
