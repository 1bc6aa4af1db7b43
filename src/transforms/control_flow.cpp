#include "onefold/control_flow.h"

#include "onefold/ops/creation.h"
#include "transforms/batching.h"
#include "transforms/dispatch.h"
#include "transforms/flow_calls.h"

namespace onefold {
namespace {

void check_defined(std::string_view name, std::string_view what, const Tensors& tensors) {
  check(std::ranges::all_of(tensors, &Tensor::defined), ErrorKind::value, name, ": ", what,
        " must not hold an undefined tensor");
}

/// Whether `x` has this dtype, or is a number that may take it.
bool may_become(const Tensor& x, DType dtype) {
  return x.is_number() ? kind_of(x.dtype()) <= kind_of(dtype) : x.dtype() == dtype;
}

DType dtype_as_array(const Tensor& x) { return x.is_number() ? default_dtype(kind_of(x.dtype())) : x.dtype(); }

Tensor as_array(const Tensor& x, DType dtype) { return x.is_number() ? asarray(x, dtype) : x; }

/// The types of a loop's carry. A number starts in its default dtype, and follows the step to others.
class CarryTypes {
 public:
  CarryTypes(std::string_view name, const Tensors& init) : name_(name), init_(init), has_changed_(init.size()) {
    for (const Tensor& x : init) types_.push_back(make_tensor({{dtype_as_array(x), x.shape()}}));
  }

  const Tensors& types() const { return types_; }

  /// Takes what the step gave. Returns false if a dtype has changed, so that the step must be traced again.
  bool accept(const Tensors& carry) {
    check(carry.size() == init_.size(), ErrorKind::value, name_, ": the carry must keep its ", init_.size(),
          " tensors, got ", carry.size());
    bool is_settled = true;
    for (std::size_t i = 0; i < carry.size(); ++i) {
      check(carry[i].shape() == init_[i].shape(), ErrorKind::shape, name_, ": tensor ", i,
            " of the carry must keep its shape ", init_[i].shape(), ", got ", carry[i].shape());
      const DType dtype = types_[i].dtype();
      const DType found = dtype_as_array(carry[i]);
      if (!init_[i].is_number() || may_become(carry[i], dtype) || !may_become(init_[i], found)) continue;
      if (has_changed_[i] && promote_types(dtype, found) != found) continue;  // so that the changes end
      types_[i] = make_tensor({{found}});
      has_changed_[i] = true;
      is_settled = false;
    }
    for (std::size_t i = 0; is_settled && i < carry.size(); ++i) {
      check(may_become(carry[i], types_[i].dtype()), ErrorKind::dtype, name_, ": tensor ", i,
            " of the carry must keep its dtype ", types_[i].dtype(), ", got ", dtype_as_array(carry[i]),
            ": convert one of them with astype");
    }
    return is_settled;
  }

  Tensors as_arrays(Tensors carry) const {
    for (std::size_t i = 0; i < carry.size(); ++i) carry[i] = as_array(carry[i], types_[i].dtype());
    return carry;
  }

 private:
  std::string_view name_;
  const Tensors& init_;
  Tensors types_;
  std::vector<bool> has_changed_;
};

Tensor truth_of(const Condition& condition, const Tensors& carry) {
  const auto nodes = [&] {
    NodeList list;
    for (const Tensor& x : carry) list.push_back(value_of(x).node);
    return list;
  };
  const NodeList before = nodes();
  const Tensor result = condition(carry);
  // The trace finds this out before the first test, which takes `init` itself.
  check(nodes() == before, ErrorKind::trace,
        "while_loop: the condition must not write to the carry: do so in the body");
  check_defined("while_loop", "the condition", {result});
  check(result.ndim() == 0, ErrorKind::shape, "while_loop: the condition must be 0-D, got shape ", result.shape(),
        ": reduce it with any or all");
  check(result.dtype() == DType::bool_, ErrorKind::dtype, "while_loop: the condition must be bool, got ",
        result.dtype());
  return asarray(result);
}

/// A scan, or with a `condition` a while_loop, whose first carry that then is.
Scanned call_loop(const Flow& flow, const ScanFunction& step, const Condition& condition, const Tensors& init,
                  const Tensors& xs) {
  const std::string name = name_of(flow.kind);
  CarryTypes types(name, init);
  const Tensors guard(condition ? 1 : 0, make_tensor({{DType::bool_}}));
  const auto split = [&](const Tensors& all) {
    return Scanned{part_of(all, guard.size(), flow.carry_count), part_of(all, flow.carry_count, all.size())};
  };
  const auto with_guard = [&](const Tensors& carry) {
    return condition ? joined(Tensors{truth_of(condition, carry)}, carry) : carry;
  };
  bool is_settled = false;
  const auto flat = [&](const Tensors& arguments) {
    const Scanned given = split(arguments);
    auto [carry, ys] = step(given.carry, given.ys);
    check_defined(name, "the result", joined(carry, ys));
    is_settled = types.accept(carry);
    if (!is_settled) return Tensors();
    for (Tensor& y : ys) y = asarray(y);
    return joined(with_guard(types.as_arrays(carry)), ys);
  };
  Tensors slices;
  for (const Tensor& x : xs) slices.push_back(item_of(x));
  TracedBody body;
  while (!is_settled) body = trace_body(flat, joined(joined(guard, types.types()), slices), joined(init, xs));
  const DeviceScope scope(body.device);
  return split(call_flow(flow, body, joined(with_guard(types.as_arrays(init)), xs)));
}

std::int64_t length_of(const Tensors& xs, std::optional<std::int64_t> length) {
  check(length || !xs.empty(), ErrorKind::value, "scan: without xs, length must be given");
  check(length.value_or(0) >= 0, ErrorKind::value, "scan: length must not be negative, got ", length.value_or(0));
  for (const Tensor& x : xs) {
    check(x.ndim() > 0, ErrorKind::shape, "scan: each of xs must have an axis to go along, got shape ", x.shape());
    if (!length) length = x.shape(0);
    check(x.shape(0) == *length, ErrorKind::shape, "scan: the first axes of xs, and length, must have one size, got ",
          *length, " and ", x.shape(0));
  }
  return *length;
}

/// Gives the results of both branches one dtype each, where one of them is a number.
void match_branches(Tensors& if_false, Tensors& if_true) {
  check_defined("cond", "the result", joined(if_false, if_true));
  check(if_true.size() == if_false.size(), ErrorKind::value, "cond: the branches must give as many tensors, got ",
        if_true.size(), " if true and ", if_false.size(), " if false");
  for (std::size_t i = 0; i < if_true.size(); ++i) {
    Tensor& a = if_true[i];
    Tensor& b = if_false[i];
    check(a.shape() == b.shape(), ErrorKind::shape, "cond: result ", i, " must have one shape in both branches, got ",
          a.shape(), " if true and ", b.shape(), " if false");
    const DType dtype = result_type({a, b});
    check(may_become(a, dtype) && may_become(b, dtype), ErrorKind::dtype, "cond: result ", i,
          " must have one dtype in both branches, got ", dtype_as_array(a), " if true and ", dtype_as_array(b),
          " if false: convert one of them with astype");
    a = as_array(a, dtype);
    b = as_array(b, dtype);
  }
}

}  // namespace

Scanned scan(const ScanFunction& function, const Tensors& init, const Tensors& xs, const ScanOptions& options) {
  check_defined("scan", "init and xs", joined(init, xs));
  const Flow flow{Flow::Kind::scan, static_cast<int>(init.size()), static_cast<int>(xs.size()),
                  length_of(xs, options.length), options.reverse};
  return call_loop(flow, function, nullptr, init, xs);
}

Tensors while_loop(const Condition& condition, const Function& body, const Tensors& init) {
  check_defined("while_loop", "init", init);
  check(condition != nullptr, ErrorKind::value, "while_loop: there must be a condition");
  const Flow flow{Flow::Kind::while_loop, static_cast<int>(init.size()) + 1, 0, Flow::endless};
  const auto step = [&](const Tensors& carry, const Tensors& /*x*/) { return Scanned{body(carry)}; };
  return call_loop(flow, step, condition, init, {}).carry;
}

Tensors cond(const Tensor& predicate, const Function& if_true, const Function& if_false, const Tensors& operands) {
  check_defined("cond", "the predicate", {predicate});
  check(predicate.ndim() == 0, ErrorKind::shape, "cond: the predicate must be 0-D, got shape ", predicate.shape(),
        ": reduce it with any or all, or choose elements with where");
  const auto both = [&] {
    Tensors when_true = if_true(operands);
    Tensors when_false = if_false(operands);
    match_branches(when_false, when_true);
    return joined(when_false, when_true);
  };
  const CastMode mode = predicate.is_number() ? CastMode::number : CastMode::exact;
  const Tensor truth = predicate.dtype() == DType::bool_ ? predicate : primitive::cast(predicate, DType::bool_, mode);
  return call_branches(truth, both, operands);
}

Tensors checkpoint(const Function& function, const Tensors& arguments) {
  const auto run = [&] {
    Tensors results = function(arguments);
    check_defined("checkpoint", "the result", results);
    for (Tensor& result : results) result = asarray(result);
    return results;
  };
  return call_branches({}, run, arguments);
}

}  // namespace onefold
