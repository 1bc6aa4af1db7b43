#include "onefold/ops/contraction.h"

#include <map>
#include <queue>
#include <set>
#include <tuple>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/reduction.h"
#include "ops/linalg/subscripts.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

/// A tensor with a label for each axis.
struct Term {
  Tensor values;
  Dims labels;
};

template <class Predicate>
Dims those(const Dims& labels, const Predicate& holds) {
  Dims kept;
  std::ranges::copy_if(labels, std::back_inserter(kept), holds);
  return kept;
}

Dims joined(Dims first, const Dims& second) {
  std::ranges::copy(second, std::back_inserter(first));
  return first;
}

std::int64_t position_of(std::int64_t label, const Dims& labels) {
  return std::ranges::find(labels, label) - labels.begin();
}

/// The values, with their axes in the order of `labels`.
Tensor arranged(const Term& term, Dims labels) {
  for (std::int64_t& label : labels) label = position_of(label, term.labels);
  return primitive::permute(term.values, labels);
}

/// Takes the diagonal wherever a label repeats.
Term without_repeats(Term term) {
  for (int axis = term.labels.size() - 1; axis > 0; --axis) {
    const std::int64_t first = position_of(term.labels[axis], term.labels);
    if (first == axis) continue;
    term.values = moveaxis(linalg::diagonal(moveaxis(term.values, {first, axis}, {-2, -1})), -1, first);
    term.labels.erase(axis);
  }
  return term;
}

/// Axes of size 1 need no label, and those that broadcast must not have one.
Term without_ones(const Term& term) {
  const Dims& shape = term.values.shape();
  const Dims ones = those(axis_range(0, shape.size()), [&](std::int64_t axis) { return shape[axis] == 1; });
  return {primitive::reshape(term.values, dropped_shape(shape, ones)), dropped_shape(term.labels, ones)};
}

/// The sum, over every label but those of the output, of the product of some terms.
class Contraction {
 public:
  /// The sizes under one label are equal, or 1.
  Contraction(const std::vector<Term>& terms, const Dims& output) : output_(output) {
    for (const Term& term : terms) {
      const Term& added = terms_.emplace_back(without_ones(without_repeats(term)));
      for (int axis = 0; axis < added.labels.size(); ++axis) sizes_[added.labels[axis]] = added.values.shape(axis);
      count_uses(added, 1);
    }
  }

  Tensor result() {
    for (std::size_t i = 0; i < terms_.size(); ++i) sum_lone_labels(i);
    if (terms_.size() > most_terms_to_pair_freely) contract_alike();
    contract_best_pairs();
    const Dims order = those(output_, [&](std::int64_t label) { return sizes_.contains(label); });
    return primitive::reshape(arranged(terms_[0], order), shape_of(output_));
  }

 private:
  static constexpr std::size_t most_terms_to_pair_freely = 16;

  Dims shape_of(Dims labels) const {
    for (std::int64_t& label : labels) label = sizes_.contains(label) ? sizes_.at(label) : 1;
    return labels;
  }

  void count_uses(const Term& term, int change) {
    for (const std::int64_t label : term.labels) uses_[label] += change;
  }

  /// Whether the output has the label, or a term other than `users` of those that do.
  bool outlives(std::int64_t label, int users) const { return uses_.at(label) > users || output_.contains(label); }

  void sum_lone_labels(std::size_t i) {
    auto& [values, labels] = terms_[i];
    Dims axes;
    for (int axis = 0; axis < labels.size(); ++axis) {
      if (!outlives(labels[axis], 1)) axes.push_back(axis);
    }
    if (!axes.empty()) terms_[i] = {convert(sum(values, axes), values.dtype()), dropped_shape(labels, axes)};
  }

  /// Puts the product of two terms in the place of the first, and leaves the second undefined.
  void contract(std::size_t i, std::size_t j) {
    Term both = product(i, j);
    count_uses(both, 1);
    count_uses(std::exchange(terms_[i], std::move(both)), -1);
    count_uses(std::exchange(terms_[j], {}), -1);
  }

  /// Terms with the same labels give no larger a product, so they need no search.
  void contract_alike() {
    std::map<std::set<std::int64_t>, std::size_t> first_with;
    for (std::size_t j = 0; j < terms_.size(); ++j) {
      const std::size_t i = first_with.try_emplace({terms_[j].labels.begin(), terms_[j].labels.end()}, j).first->second;
      if (i != j) contract(i, j);
    }
    std::erase_if(terms_, [](const Term& term) { return !term.values.defined(); });
  }

  /// The labels of two terms, by their part in a batched matrix product.
  struct Roles {
    Dims batch, rows, columns, inner;
  };

  Roles roles_of(std::size_t i, std::size_t j) const {
    Roles roles;
    for (const std::int64_t label : terms_[i].labels) {
      (!terms_[j].labels.contains(label) ? roles.rows
       : outlives(label, 2)              ? roles.batch
                                         : roles.inner)
          .push_back(label);
    }
    roles.columns = those(terms_[j].labels, [&](std::int64_t label) { return !terms_[i].labels.contains(label); });
    return roles;
  }

  /// Outer products come last. Otherwise the least is that of the pair that frees most memory, and then does least
  /// work.
  using Cost = std::tuple<bool, double, double>;

  Cost cost_of(std::size_t i, std::size_t j) const {
    const auto count = [&](const Dims& labels) { return static_cast<double>(shape_of(labels).product()); };
    const Roles roles = roles_of(i, j);
    const double size = count(roles.batch) * count(roles.rows) * count(roles.columns);
    return {roles.batch.empty() && roles.inner.empty(), size - count(terms_[i].labels) - count(terms_[j].labels),
            size * count(roles.inner)};
  }

  /// A product changes the cost of no pair of other terms, so each cost is worked out once.
  void contract_best_pairs() {
    using Offer = std::tuple<Cost, std::size_t, std::size_t, std::size_t>;  // the last is the turn that it is from
    std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
    std::vector<std::size_t> changed_in(terms_.size());
    for (std::size_t j = 1; j < terms_.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i) offers.emplace(cost_of(i, j), i, j, 0);
    }
    for (std::size_t turn = 1; turn < terms_.size();) {
      const auto [cost, i, j, made_in] = offers.top();
      offers.pop();
      if (made_in < std::max(changed_in[i], changed_in[j])) continue;
      contract(i, j);
      changed_in[i] = changed_in[j] = turn;
      for (std::size_t other = 0; other < terms_.size(); ++other) {
        const auto [first, second] = std::minmax({i, other});
        if (other != i && terms_[other].values.defined()) offers.emplace(cost_of(first, second), first, second, turn);
      }
      ++turn;
    }
  }

  Term product(std::size_t i, std::size_t j) const {
    Roles roles = roles_of(i, j);
    // In the order of the output, the last product needs no transposing.
    if (!roles.rows.empty() && !roles.columns.empty() &&
        position_of(roles.columns[0], output_) < position_of(roles.rows[0], output_)) {
      std::swap(i, j);
      roles = roles_of(i, j);
    }
    const auto matrices = [&](const Term& term, const Dims& rows, const Dims& columns) {
      const Dims shape = joined(shape_of(roles.batch), {shape_of(rows).product(), shape_of(columns).product()});
      return primitive::reshape(arranged(term, joined(joined(roles.batch, rows), columns)), shape);
    };
    const Tensor a = matrices(terms_[i], roles.rows, roles.inner);
    const Tensor b = matrices(terms_[j], roles.inner, roles.columns);
    const Dims labels = joined(joined(roles.batch, roles.rows), roles.columns);
    return {primitive::reshape(roles.inner.empty() ? a * b : matmul(a, b), shape_of(labels)), labels};
  }

  std::vector<Term> terms_;
  Dims output_;
  std::map<std::int64_t, std::int64_t> sizes_;  ///< Of the labels whose size is not 1.
  std::map<std::int64_t, int> uses_;            ///< How many terms have each label.
};

Tensor contracted(std::span<const Tensor> operands, const Subscripts& subscripts) {
  const DType dtype = admitted(promoted(operands), Domain::complex_numeric);
  std::vector<Term> terms;
  for (const Tensor& x : operands)
    terms.push_back({convert(fitting(x, dtype), dtype), subscripts.inputs[terms.size()]});
  return Contraction(terms, subscripts.output).result();
}

Tensor tensordot_body(const Tensor& x1, const Tensor& x2, std::optional<std::int64_t> count, Dims first, Dims second) {
  if (count) {
    check(*count >= 0 && *count <= std::min(x1.ndim(), x2.ndim()), ErrorKind::value,
          "axes must be a count from 0 to the rank of each operand, got ", *count, " for shapes ", x1.shape(), " and ",
          x2.shape());
    first = axis_range(x1.ndim() - static_cast<int>(*count), x1.ndim());
    second = axis_range(0, static_cast<int>(*count));
  }
  check(first.size() == second.size(), ErrorKind::value, "the two lists of axes must have one length, got ", first,
        " and ", second);
  Dims left = axis_range(0, x1.ndim());
  Dims right = axis_range(x1.ndim(), x1.ndim() + x2.ndim());
  const Dims output = joined(dropped_shape(left, Axes(first).normalized(x1.ndim())),
                             dropped_shape(right, Axes(second).normalized(x2.ndim())));
  for (int i = 0; i < first.size(); ++i) {
    check(x1.shape(first[i]) == x2.shape(second[i]), ErrorKind::shape, "the sizes on axes ", first, " and ", second,
          " must be equal, got shapes ", x1.shape(), " and ", x2.shape());
    right[normalize_axis(second[i], x2.ndim())] = normalize_axis(first[i], x1.ndim());
  }
  return contracted(Tensors{x1, x2}, {{left, right}, output});
}

}  // namespace

Tensor tensordot(const Tensor& x1, const Tensor& x2, const PairedAxes& axes, Out out) {
  static const Composite op("tensordot", tensordot_body);
  return op(x1, x2, axes.count, axes.first, axes.second, out);
}

Tensor einsum(std::string_view equation, const Tensors& operands, Out out) {
  static const Operator op("einsum", [](std::span<const Tensor> operands, Attributes characters) {
    return Tensors{contracted(operands, parse_subscripts(std::string(characters.begin(), characters.end()), operands))};
  });
  return op(operands, std::vector<std::int64_t>(equation.begin(), equation.end()), out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands with_matrix(const Dims& s) { return {{s}, {{7, last(s)}}}; }
static Operands chain(const Dims& s) { return {{s}, {{last(s), 3, 3}}, {{3, 5}}}; }

static const StatedSamples stated([](Sampler& sample) {
  sample("tensordot", with_matrix, summed, [](const SampleCall& x) {
    return tensordot(x[0], x[1], {{-1}, {1}}, x.out);
  });
  sample("einsum", chain, summed, {{"equation", "...i,ijj,jk->k..."}});
});

}  // namespace onefold::sampling
