// What the families of entries are written in.
#pragma once

#include <limits>

#include "../operators.h"

namespace onefold::conform {

void add_creation_entries(std::vector<Entry>& table);
void add_arithmetic_entries(std::vector<Entry>& table);
void add_math_entries(std::vector<Entry>& table);
void add_complex_entries(std::vector<Entry>& table);
void add_compare_entries(std::vector<Entry>& table);
void add_logic_entries(std::vector<Entry>& table);
void add_reduction_entries(std::vector<Entry>& table);
void add_norm_entries(std::vector<Entry>& table);
void add_cumulative_entries(std::vector<Entry>& table);
void add_sorting_entries(std::vector<Entry>& table);
void add_searching_entries(std::vector<Entry>& table);
void add_sets_entries(std::vector<Entry>& table);
void add_manipulation_entries(std::vector<Entry>& table);
void add_indexing_entries(std::vector<Entry>& table);
void add_diag_entries(std::vector<Entry>& table);
void add_linalg_entries(std::vector<Entry>& table);
void add_contraction_entries(std::vector<Entry>& table);
void add_factorization_entries(std::vector<Entry>& table);
void add_activation_entries(std::vector<Entry>& table);
void add_normalization_entries(std::vector<Entry>& table);
void add_attention_entries(std::vector<Entry>& table);
void add_rotary_entries(std::vector<Entry>& table);
void add_convolution_entries(std::vector<Entry>& table);
void add_pooling_entries(std::vector<Entry>& table);
void add_padding_entries(std::vector<Entry>& table);
void add_interpolation_entries(std::vector<Entry>& table);
void add_loss_entries(std::vector<Entry>& table);
void add_random_entries(std::vector<Entry>& table);
void add_optim_entries(std::vector<Entry>& table);

using X = const Arguments&;
using Operands = std::vector<Operand>;
using Shapes = decltype(Entry::operands);

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline constexpr Values small;
inline constexpr Values wide{-100, 100};
inline constexpr Values unit{-1, 1};
inline constexpr Values above_zero{0.125, 20};
inline constexpr Values near_one{0.999, 1.001};
inline constexpr Values not_zero{.nonzero = true};
inline constexpr Values divisor{-9, 9, true, 0};
inline constexpr Values exponent{0, 4, false, -1};
inline constexpr Values shift{0, 9};

inline constexpr Traits exact;
inline constexpr Traits view{.has_out = false};
inline constexpr Traits unset{.has_out = false, .has_values = false};
inline constexpr Traits extreme{.either_zero = true};
inline constexpr Traits each{.elementwise = true};
inline constexpr Traits each_extreme{.elementwise = true, .either_zero = true};
inline constexpr Traits each_rounded{.ulps = 8, .elementwise = true};
inline constexpr Traits rounded{.ulps = 16};
inline constexpr Traits summed{.ulps = 8, .scale = Scale::terms};
inline constexpr Traits cancelling{.ulps = 16, .scale = Scale::largest};
inline constexpr Traits norm{.ulps = 16, .rescales = true};
inline constexpr Traits normalized{.ulps = 16, .scale = Scale::largest, .rescales = true};

/// Operands of the case's shape.
inline Shapes alike(const std::vector<Values>& ranges) {
  return [=](const Dims& shape) {
    Operands operands;
    for (const Values& values : ranges) operands.push_back({shape, values});
    return operands;
  };
}

inline std::int64_t last(const Dims& shape) { return shape.empty() ? 1 : shape.back(); }
inline std::int64_t first(const Dims& shape) { return shape.empty() ? 1 : shape[0]; }
inline std::int64_t rows(const Dims& shape) { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }

/// `shape`, with `tail` in place of as many of its last axes.
inline Dims ending(Dims shape, const Dims& tail) {
  for (int i = 0; i < tail.size() && !shape.empty(); ++i) shape.erase(shape.size() - 1);
  for (const std::int64_t size : tail) shape.push_back(size);
  return shape;
}

/// Positions on an axis of `size`, of which an empty axis has none.
inline Operand positions(const Dims& shape, std::int64_t size, bool from_the_end = true) {
  const auto count = static_cast<double>(size);
  return {size == 0 ? ending(shape, {0}) : shape, {from_the_end ? -count : 0, count - 1, false, size}, DType::int64};
}

inline Operands by_vector(const Dims& s) { return {{s}, {{last(s)}}}; }

inline Entry unary(const char* name, Tensor (*op)(const Tensor&, Out), const Values& values, Traits traits) {
  return {name, [=](X x) { return op(x[0], x.out); }, alike({values}), traits};
}

inline Entry binary(const char* name, Tensor (*op)(const Tensor&, const Tensor&, Out), const Values& second,
                    Traits traits) {
  return {name, [=](X x) { return op(x[0], x[1], x.out); }, alike({wide, second}), traits};
}

inline Entry aligned(const char* name, Tensor (*op)(const Tensor&, const Tensor&, std::int64_t, Out),
                     const Values& left, const Values& right, Traits traits) {
  return {name, [=](X x) { return op(x[0], x[1], -1, x.out); }, alike({left, right}), traits};
}

/// Devices have different kernels for rows, for columns and for everything.
inline void add_reduction(std::vector<Entry>& table, const std::string& name, Tensor (*op)(X, const Axes&),
                          const Values& values, Traits traits) {
  for (const auto& [variant, axes] : {std::pair(":last", Axes(-1)), {":first", Axes(0)}, {":all", all_axes}}) {
    table.push_back({name + variant, [op, axes = axes](X x) { return op(x, axes); }, alike({values}), traits});
  }
}

}  // namespace onefold::conform
