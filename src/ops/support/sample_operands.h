// Ranges and shapes that the samples of several families use. `s` is always the case's shape.
#pragma once

#include "onefold/sample.h"

namespace onefold::sampling {

using registry::Operand;
using registry::ValueRange;
using Operands = std::vector<Operand>;

inline constexpr ValueRange small;
inline constexpr ValueRange wide{-100, 100};
inline constexpr ValueRange unit{-1, 1};
inline constexpr ValueRange probability{0, 1};
inline constexpr ValueRange above_zero{0.125, 20};
inline constexpr ValueRange near_one{0.999, 1.001};
inline constexpr ValueRange not_zero{.nonzero = true};

// The size of an axis, or 1 if there is no such axis.
[[gnu::cold]] std::int64_t first(const Dims& s);
[[gnu::cold]] std::int64_t channels(const Dims& s);
[[gnu::cold]] std::int64_t rows(const Dims& s);
[[gnu::cold]] std::int64_t last(const Dims& s);

/// `s`, with `tail` in place of as many of its last axes.
[[gnu::cold]] Dims ending(const Dims& s, const Dims& tail);

/// Positions on an axis of `size`, of which an empty axis has none.
[[gnu::cold]] Operand positions(const Dims& shape, std::int64_t size, bool from_the_end = true);
/// A random key.
[[gnu::cold]] Operand a_key();

/// The second operand is as long as the last axis of the first.
[[gnu::cold]] Operands with_vector(const Dims& s);
[[gnu::cold]] Operands with_key(const Dims& s);
/// A tensor, the places in it to write, and what to write there.
[[gnu::cold]] Operands with_positions_and_row(const Dims& s);
[[gnu::cold]] Operands with_mask_and_value(const Dims& s);

/// `s` as [batch, 2 channels, `rank` spatial sizes].
[[gnu::cold]] Dims image(const Dims& s, int rank);

template <int Rank>
Operands an_image(const Dims& s) {
  return {{image(s, Rank)}};
}

/// Small matrices, in the case's batch.
[[gnu::cold]] Operand matrices(const Dims& s, std::int64_t height, std::int64_t width);
[[gnu::cold]] Operands square_matrices(const Dims& s);
[[gnu::cold]] Operands tall_matrices(const Dims& s);
/// `x`, with a diagonal that keeps it regular, and its spectrum apart.
[[gnu::cold]] Tensor regular(const Tensor& x);

}  // namespace onefold::sampling
