#include "operators.h"

#include <limits>

#include "onefold/onefold.h"

namespace onefold::conform {
namespace {

using X = const Arguments&;
using Operands = std::vector<Operand>;
using Shapes = decltype(Entry::operands);

constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr Values small;
constexpr Values wide{-100, 100};
constexpr Values unit{-1, 1};
constexpr Values above_zero{0.125, 20};
constexpr Values near_one{0.999, 1.001};
constexpr Values not_zero{.nonzero = true};
constexpr Values divisor{-9, 9, true, 0};
constexpr Values exponent{0, 4, false, -1};
constexpr Values shift{0, 9};

constexpr Traits exact;
constexpr Traits view{.has_out = false};
constexpr Traits unset{.has_out = false, .has_values = false};
constexpr Traits extreme{.either_zero = true};
constexpr Traits each{.elementwise = true};
constexpr Traits each_extreme{.elementwise = true, .either_zero = true};
constexpr Traits each_rounded{.ulps = 8, .elementwise = true};
constexpr Traits rounded{.ulps = 16};
constexpr Traits summed{.ulps = 8, .scale = Scale::terms};
constexpr Traits cancelling{.ulps = 16, .scale = Scale::largest};
constexpr Traits norm{.ulps = 16, .rescales = true};
constexpr Traits normalized{.ulps = 16, .scale = Scale::largest, .rescales = true};

/// Operands of the case's shape.
Shapes alike(const std::vector<Values>& ranges) {
  return [=](const Dims& shape) {
    Operands operands;
    for (const Values& values : ranges) operands.push_back({shape, values});
    return operands;
  };
}

std::int64_t last(const Dims& shape) { return shape.empty() ? 1 : shape.back(); }
std::int64_t first(const Dims& shape) { return shape.empty() ? 1 : shape[0]; }
std::int64_t rows(const Dims& shape) { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }

/// `shape`, with `tail` in place of as many of its last axes.
Dims ending(Dims shape, const Dims& tail) {
  for (int i = 0; i < tail.size() && !shape.empty(); ++i) shape.erase(shape.size() - 1);
  for (const std::int64_t size : tail) shape.push_back(size);
  return shape;
}

/// Positions on an axis of `size`, of which an empty axis has none.
Operand positions(const Dims& shape, std::int64_t size, bool from_the_end = true) {
  const auto count = static_cast<double>(size);
  return {size == 0 ? ending(shape, {0}) : shape, {from_the_end ? -count : 0, count - 1, false, size}, DType::int64};
}

Operands selected(const Dims& s) { return {{s, unit, DType::bool_}, {s, wide}, {s, wide}}; }
Operands with_ids(const Dims& s) { return {{s, wide}, positions({2, 7}, first(s))}; }
Operands with_updates(const Dims& s) { return {{s, wide}, positions({9}, first(s)), {{last(s)}, wide}}; }
Operands along_last(const Dims& s) { return {{s, wide}, positions(s.empty() ? s : ending(s, {9}), last(s))}; }
Operands table_and_ids(const Dims& s) { return {{{11, 6}, wide}, positions(s, 11, false)}; }
Operands a_vector(const Dims& s) { return {{s.empty() ? s : Dims{last(s) % 100}, wide}}; }
Operands a_seed(const Dims&) { return {{{}, wide}}; }
Operands a_matrix(const Dims& s) { return {{{rows(s), last(s)}, wide}}; }
Operands matrices(const Dims& s) { return {{s}, {ending(s, {last(s), 19})}}; }
Operands by_vector(const Dims& s) { return {{s}, {{last(s)}}}; }
Operands layer(const Dims& s) { return {{s}, {{19, last(s)}}, {{19}}}; }
Operands affine(const Dims& s) { return {{s}, {{last(s)}}, {{last(s)}}}; }

Operands turned(const Dims& s) {
  const Operand table{{rows(s), last(s) / 2}, unit};
  return {{s}, table, table};
}

Operands turned_at(const Dims& s) {
  const Operand table{{11, last(s) / 4}, unit};
  return {{s}, table, table, positions({rows(s)}, 11, false)};
}

Operands attended(const Dims& s) {
  const Operand mask{{rows(s), 7}, unit, DType::bool_};
  return {{s, unit}, {ending(s, {7, last(s)}), unit}, {ending(s, {7, 6})}, mask};
}

Operands grouped(const Dims& s) {
  return {{{4, rows(s), last(s)}, unit}, {{2, 7, last(s)}, unit}, {{2, 7, 6}}, {{rows(s), 7}, unit}};
}

Entry unary(const char* name, Tensor (*op)(const Tensor&, Out), const Values& values, Traits traits) {
  return {name, [=](X x) { return op(x[0], x.out); }, alike({values}), traits};
}

Entry binary(const char* name, Tensor (*op)(const Tensor&, const Tensor&, Out), const Values& second, Traits traits) {
  return {name, [=](X x) { return op(x[0], x[1], x.out); }, alike({wide, second}), traits};
}

Entry aligned(const char* name, Tensor (*op)(const Tensor&, const Tensor&, std::int64_t, Out), const Values& left,
              const Values& right, Traits traits) {
  return {name, [=](X x) { return op(x[0], x[1], -1, x.out); }, alike({left, right}), traits};
}

/// Devices have different kernels for rows, for columns and for everything.
void add_reduction(std::vector<Entry>& table, const std::string& name, Tensor (*op)(X, const Axes&),
                   const Values& values, Traits traits) {
  for (const auto& [variant, axes] : {std::pair(":last", Axes(-1)), {":first", Axes(0)}, {":all", all_axes}}) {
    table.push_back({name + variant, [op, axes = axes](X x) { return op(x, axes); }, alike({values}), traits});
  }
}

Tensor assigned(X x) {
  Tensor destination = x.out.tensor != nullptr ? *x.out.tensor : empty_like(x[0]);
  assign(destination, x[0]);
  return destination;
}

Tensor assigned_at(X x) {
  Tensor destination = copy(x[0], x.out);
  assign(destination, {x[1]}, x[2]);
  return destination;
}

Dims rotated_axes(int rank) {
  Dims order;
  for (int axis = 1; axis <= rank; ++axis) order.push_back(axis % rank);
  return order;
}

Dims doubled(Dims shape) {
  shape.insert(0, 2);
  return shape;
}

// clang-format off
void add_elementwise(std::vector<Entry>& table) {
  table.insert(table.end(), {
    aligned("add", add, wide, wide, each),
    aligned("subtract", subtract, wide, wide, each),
    aligned("multiply", multiply, wide, wide, each),
    aligned("divide", divide, wide, not_zero, each),
    aligned("floor_divide", floor_divide, wide, divisor, each),
    aligned("remainder", remainder, wide, divisor, each),
    aligned("maximum", maximum, small, small, each_extreme),
    aligned("minimum", minimum, small, small, each_extreme),
    aligned("pow", pow, above_zero, exponent, {.ulps = 16, .elementwise = true}),
    unary("negative", negative, wide, each),
    unary("positive", positive, wide, each),
    unary("abs", abs, wide, each),
    unary("sign", sign, small, each),
    unary("square", square, wide, each),
    unary("reciprocal", reciprocal, not_zero, each),
    {"clip", [](X x) { return clip(x[0], x[1], x[2], x.out); }, alike({small, {-4, 1}, {1, 4}}), each_extreme},
    aligned("equal", equal, small, small, each),
    aligned("not_equal", not_equal, small, small, each),
    aligned("less", less, small, small, each),
    aligned("less_equal", less_equal, small, small, each),
    aligned("greater", greater, small, small, each),
    aligned("greater_equal", greater_equal, small, small, each),
    {"where", [](X x) { return where(x[0], x[1], x[2], x.out); }, selected, each},
    binary("logical_and", logical_and, unit, each),
    binary("logical_or", logical_or, unit, each),
    binary("logical_xor", logical_xor, unit, each),
    unary("logical_not", logical_not, unit, each),
    binary("bitwise_and", bitwise_and, wide, each),
    binary("bitwise_or", bitwise_or, wide, each),
    binary("bitwise_xor", bitwise_xor, wide, each),
    unary("bitwise_invert", bitwise_invert, wide, each),
    binary("bitwise_left_shift", bitwise_left_shift, shift, each),
    binary("bitwise_right_shift", bitwise_right_shift, shift, each),
    unary("isnan", isnan, small, each),
    unary("isinf", isinf, small, each),
    unary("isfinite", isfinite, small, each),
    unary("signbit", signbit, small, each),
    unary("exp", exp, small, each_rounded),
    unary("expm1", expm1, small, each_rounded),
    unary("log", log, above_zero, each_rounded),
    unary("log1p", log1p, {-0.875, 4}, each_rounded),
    unary("sqrt", sqrt, above_zero, each),
    unary("rsqrt", rsqrt, above_zero, each_rounded),
    unary("sin", sin, wide, each_rounded),
    unary("cos", cos, wide, each_rounded),
    unary("tan", tan, small, each_rounded),
    unary("tanh", tanh, small, each_rounded),
    unary("erf", erf, small, {.ulps = 16, .elementwise = true}),
    unary("erfc", erfc, small, {.ulps = 16, .elementwise = true}),
    binary("atan2", atan2, wide, each_rounded),
    binary("copysign", copysign, small, each),
    unary("floor", floor, wide, each),
    unary("ceil", ceil, wide, each),
    unary("trunc", trunc, wide, each),
    unary("round", round, wide, each),
    unary("relu", relu, small, each_extreme),
    unary("sigmoid", sigmoid, small, each_rounded),
    unary("softplus", softplus, small, each_rounded),
    unary("silu", silu, small, each_rounded),
    {"gelu:none", [](X x) { return gelu(x[0], "none", x.out); }, alike({small}), {.ulps = 32, .elementwise = true}},
    {"gelu:tanh", [](X x) { return gelu(x[0], "tanh", x.out); }, alike({small}), {.ulps = 32, .elementwise = true}},
  });
  for (const DType to : all_dtypes) {
    table.push_back({text("astype:", to), [=](X x) { return astype(x[0], to, true, x.out); }, alike({wide}), each});
  }
}

void add_movement(std::vector<Entry>& table) {
  const Shapes none = alike({}), one = alike({wide}), two = alike({wide, wide});
  table.insert(table.end(), {
    {"asarray", [](X x) { return asarray(x[0], std::nullopt, true); }, one, view},
    {"empty", [](X x) { return empty(x.shape, x.dtype); }, none, unset},
    {"empty_like", [](X x) { return empty_like(x[0]); }, one, unset},
    {"zeros", [](X x) { return zeros(x.shape, x.dtype, x.out); }, none, exact},
    {"zeros_like", [](X x) { return zeros_like(x[0], {}, x.out); }, one, exact},
    {"ones", [](X x) { return ones(x.shape, x.dtype, x.out); }, none, exact},
    {"ones_like", [](X x) { return ones_like(x[0], {}, x.out); }, one, exact},
    {"full", [](X x) { return full(x.shape, 7, x.dtype, x.out); }, none, exact},
    {"full_like", [](X x) { return full_like(x[0], 7, {}, x.out); }, one, exact},
    {"arange", [](X x) { return arange(3, 3 + 2 * last(x.shape), 2, x.dtype, x.out); }, none, exact},
    {"linspace", [](X x) { return linspace(1, 3.5, last(x.shape), x.dtype, true, x.out); }, none, {.ulps = 4}},
    {"eye", [](X x) { return eye(rows(x.shape), last(x.shape), 1, x.dtype, x.out); }, none, exact},
    {"random_bits", [](X x) { return random_bits(x.shape, x[0], 0xfffffff0, x.out); }, a_seed, exact},
    unary("copy", copy, wide, each),
    {"assign:whole", assigned, one, exact},
    {"assign:positions", assigned_at, with_updates, exact},
    {"stop_gradient", [](X x) { return stop_gradient(x[0]); }, one, view},
    {"diag:vector", [](X x) { return diag(x[0], 2, 1, x.out); }, a_vector, exact},
    {"diag:matrix", [](X x) { return diag(x[0], -1, 0, x.out); }, a_matrix, exact},
    {"index:slice", [](X x) { return index(x[0], {NewAxis{}, Ellipsis{}, Slice{.step = -2}}); }, one, view},
    {"index:positions", [](X x) { return index(x[0], {x[1]}); }, with_ids, view},
    {"take", [](X x) { return take(x[0], x[1], 0, x.out); }, with_ids, exact},
    {"take_along_axis", [](X x) { return take_along_axis(x[0], x[1], -1, x.out); }, along_last, exact},
    {"embedding", [](X x) { return embedding(x[1], x[0], x.out); }, table_and_ids, exact},
    {"reshape", [](X x) { return reshape(x[0], {1, x[0].size()}); }, one, view},
    {"permute_dims", [](X x) { return permute_dims(x[0], rotated_axes(x[0].ndim())); }, one, view},
    {"matrix_transpose", [](X x) { return matrix_transpose(x[0]); }, one, view},
    {"moveaxis", [](X x) { return moveaxis(x[0], 0, -1); }, one, view},
    {"expand_dims", [](X x) { return expand_dims(x[0], -1); }, one, view},
    {"squeeze", [](X x) { return squeeze(x[0]); }, one, view},
    {"flip", [](X x) { return flip(x[0]); }, one, view},
    {"broadcast_to", [](X x) { return broadcast_to(x[0], doubled(x[0].shape())); }, one, view},
    {"unstack", [](X x) { return unstack(x[0]).back(); }, one, view},
    {"concat:first", [](X x) { return concat(x.operands, 0, x.out); }, two, exact},
    {"concat:last", [](X x) { return concat(x.operands, -1, x.out); }, two, exact},
    {"stack", [](X x) { return stack(x.operands, -1, x.out); }, two, exact},
    {"tril", [](X x) { return tril(x[0], 1, x.out); }, one, exact},
    {"triu", [](X x) { return triu(x[0], -1, x.out); }, one, exact},
  });
}

void add_reductions(std::vector<Entry>& table) {
  using A = const Axes&;
  add_reduction(table, "sum", [](X x, A a) { return sum(x[0], a, false, {}, x.out); }, small, summed);
  add_reduction(table, "prod", [](X x, A a) { return prod(x[0], a, false, {}, x.out); }, near_one, {.ulps = 256});
  add_reduction(table, "mean", [](X x, A a) { return mean(x[0], a, true, x.out); }, small, summed);
  add_reduction(table, "var", [](X x, A a) { return var(x[0], a, false, 1, x.out); }, small, rounded);
  add_reduction(table, "std", [](X x, A a) { return onefold::std(x[0], a, false, 0, x.out); }, small, norm);
  add_reduction(table, "max", [](X x, A a) { return max(x[0], a, false, x.out); }, wide, extreme);
  add_reduction(table, "min", [](X x, A a) { return min(x[0], a, true, x.out); }, wide, extreme);
  add_reduction(table, "argmax", [](X x, A a) { return argmax(x[0], a, false, x.out); }, wide, exact);
  add_reduction(table, "argmin", [](X x, A a) { return argmin(x[0], a, true, x.out); }, wide, exact);
  add_reduction(table, "any", [](X x, A a) { return any(x[0], a, false, x.out); }, {.zeros = 0.9}, exact);
  add_reduction(table, "all", [](X x, A a) { return all(x[0], a, false, x.out); }, {.nonzero = true, .zeros = 0.1}, exact);
  add_reduction(table, "logsumexp", [](X x, A a) { return logsumexp(x[0], a, false, x.out); }, small, cancelling);
  add_reduction(table, "vector_norm", [](X x, A a) { return linalg::vector_norm(x[0], a, false, 2, x.out); }, small, norm);
  for (const double p : {0.0, 1.0, 2.5, -1.0, infinity, -infinity}) {
    table.push_back({text("p_norm:", p), [=](X x) { return p_norm(x[0], p, -1, 0, false, false, x.out); }, alike({small}), norm});
  }
}

void add_layers(std::vector<Entry>& table) {
  const Shapes none = alike({}), one = alike({small});
  constexpr Traits angles{.ulps = 4, .scale = Scale::largest, .has_out = false};
  constexpr auto attention = scaled_dot_product_attention;
  table.insert(table.end(), {
    {"cumulative_sum:last", [](X x) { return cumulative_sum(x[0], -1, {}, false, x.out); }, one, summed},
    {"cumulative_sum:first", [](X x) { return cumulative_sum(x[0], 0, {}, true, x.out); }, one, summed},
    {"sort:last", [](X x) { return sort(x[0], -1, false, true, x.out); }, one, exact},
    {"sort:first", [](X x) { return sort(x[0], 0, true, true, x.out); }, one, exact},
    {"argsort:last", [](X x) { return argsort(x[0], -1, true, true, x.out); }, one, exact},
    {"argsort:first", [](X x) { return argsort(x[0], 0, false, true, x.out); }, one, exact},
    {"softmax:last", [](X x) { return softmax(x[0], -1, x.out); }, one, rounded},
    {"softmax:first", [](X x) { return softmax(x[0], 0, x.out); }, one, rounded},
    {"log_softmax", [](X x) { return log_softmax(x[0], -1, x.out); }, one, cancelling},
    {"matmul:matrices", [](X x) { return matmul(x[0], x[1], x.out); }, matrices, summed},
    {"matmul:vector", [](X x) { return matmul(x[0], x[1], x.out); }, by_vector, summed},
    {"vecdot", [](X x) { return vecdot(x[0], x[1], -1, x.out); }, alike({small, small}), summed},
    {"linear", [](X x) { return linear(x[0], x[1], x[2], x.out); }, layer, summed},
    {"rms_norm", [](X x) { return rms_norm(x[0], x[1], 1e-6, x.out); }, by_vector, norm},
    {"layer_norm", [](X x) { return layer_norm(x[0], x[1], x[2], 1e-5, x.out); }, affine, normalized},
    {"rotary_embedding:halves", [](X x) { return rotary_embedding(x[0], x[1], x[2], false, false, {}, {}, x.out); }, turned, cancelling},
    {"rotary_embedding:interleaved", [](X x) { return rotary_embedding(x[0], x[1], x[2], false, true, {}, {}, x.out); }, turned, cancelling},
    {"rotary_embedding:conj", [](X x) { return rotary_embedding(x[0], x[1], x[2], true, false, {}, {}, x.out); }, turned, cancelling},
    {"rotary_embedding:positions", [](X x) { return rotary_embedding(x[0], x[1], x[2], false, false, x[3], 2 * x[1].shape(1), x.out); }, turned_at, cancelling},
    {"rotary_tables:cos", [](X x) { return rotary_tables(rows(x.shape), last(x.shape), 1e4, x.dtype)[0]; }, none, angles},
    {"rotary_tables:sin", [](X x) { return rotary_tables(rows(x.shape), last(x.shape), 1e4, x.dtype)[1]; }, none, angles},
    {"scaled_dot_product_attention:masked", [](X x) { return attention(x[0], x[1], x[2], x[3], false, {}, false, x.out); }, attended, cancelling},
    {"scaled_dot_product_attention:causal", [](X x) { return attention(x[0], x[1], x[2], {}, true, {}, false, x.out); }, attended, cancelling},
    {"scaled_dot_product_attention:grouped", [](X x) { return attention(x[0], x[1], x[2], x[3], false, {}, true, x.out); }, grouped, cancelling},
  });
}
// clang-format on

}  // namespace

const std::vector<Entry>& entries() {
  static const std::vector<Entry> all = [] {
    std::vector<Entry> table;
    for (const auto add_family : {add_elementwise, add_movement, add_reductions, add_layers}) add_family(table);
    return table;
  }();
  return all;
}

}  // namespace onefold::conform
