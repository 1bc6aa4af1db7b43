// What inference servers call: penalties on logits, and attention over prompts and over caches of keys and values.
//
// Lengths change at every step. So the steps of decoding round theirs up and mask the rest, and share a few plans.

#include <algorithm>
#include <bit>
#include <cmath>

#include "../call.h"
#include "../conventions.h"
#include "onefold/composite.h"
#include "onefold/ops/activation.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/attention.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/linalg.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/padding.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/searching.h"
#include "onefold/primitives.h"

namespace onefold::diopi {
namespace {

void check_shape(const char* name, X x, const Dims& shape) {
  check(x.shape() == shape, ErrorKind::shape, name, " must have shape ", shape, ", got ", x.shape());
}

/// `x` as int64. Unlike an index of `take`, it must not be negative.
Tensor positions(X x, Int size) {
  check(is_integer(x.dtype()), ErrorKind::dtype, "positions must be integers, got ", x.dtype());
  const Tensor wide = astype(x, DType::int64);
  return primitive::require(wide, (wide >= 0) & (wide < size), Requirement::position_in_range, size);
}

/// All but the logits have an element for each place, which counts through all the rows. `repetition` may be absent.
Tensor penalized(X logits, X presence, X frequency, X repetition, X places, X counts) {
  check_rank("the tokens", places, 1);
  check_shape("the counts", counts, places.shape());
  const Tensor at = positions(places, logits.size());
  Tensor seen = at_least_single(take(logits, at));
  if (repetition.defined()) seen = where(seen > 0, seen / repetition, seen * repetition);
  return reshape(index_copy(flatten(logits), 0, at, seen - counts * at_least_single(frequency) - presence),
                 logits.shape());
}

/// Each row has its own penalties, and the tokens between two of the `bounds`.
Tensor penalized_by_row(X logits, X presence, X frequency, X tokens, X counts, X bounds, Unused /*longest*/) {
  check_rank("the logits", logits, 2);
  const Int rows = logits.shape(0), size = tokens.size();
  check_shape("the presence penalty", presence, {rows});
  check_shape("the frequency penalty", frequency, {rows});
  check_shape("the bounds", bounds, {rows + 1});
  const Integers ends = bounds.to_vector<Int>();
  check(ends[0] == 0 && std::ranges::is_sorted(ends) && ends.back() <= size, ErrorKind::value,
        "the bounds must ascend from 0, and not pass the ", size, " tokens, got a list from ", ends[0], " to ",
        ends.back());
  const auto used = [&](X x) { return index(x, {Slice{0, ends.back()}}); };
  const Tensor row = searchsorted(bounds, arange(ends.back()), "right") - 1;
  const Tensor places = row * logits.shape(1) + positions(used(tokens), logits.shape(1));
  return penalized(logits, take(presence, row), take(frequency, row), {}, places, used(counts));
}

/// [length, heads, width] to [heads, length, width], and back.
Tensor heads_first(X x) {
  check_rank("each of the query, the key and the value", x, 3);
  return permute_dims(x, {1, 0, 2});
}

/// For one sequence, [length, heads, width]. `visible` may be absent.
Tensor attended(X q, X k, X v, X visible, bool is_causal) {
  return heads_first(
      scaled_dot_product_attention(heads_first(q), heads_first(k), heads_first(v), visible, 0.0, is_causal, {}, true));
}

struct Run {
  Int start;
  Int length;

  Slice slice() const { return {start, start + length}; }
};

/// Where each sequence lies on an axis of `size`.
std::vector<Run> runs_of(X starts, X lengths, Int size) {
  check_rank("the lengths", lengths, 1);
  check_shape("the starts", starts, lengths.shape());
  const Integers firsts = starts.to_vector<Int>(), counts = lengths.to_vector<Int>();
  std::vector<Run> runs;
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    check(firsts[i] >= 0 && counts[i] >= 0 && counts[i] <= size - firsts[i], ErrorKind::value,
          "each sequence must lie in [0, ", size, "], got the start ", firsts[i], " and the length ", counts[i]);
    runs.push_back({firsts[i], counts[i]});
  }
  return runs;
}

Tensor context_attention(X out, X q, X k, X v, X starts, X lengths, Unused /*longest*/) {
  check_rank("the query", q, 3);
  check_shape("the output", out, {q.shape(0), q.shape(1), v.shape(-1)});
  Tensor result = copy(out);
  for (const Run& own : runs_of(starts, lengths, std::min({q.shape(0), k.shape(0), v.shape(0)}))) {
    const Slice run = own.slice();
    assign(result, {run}, attended(index(q, {run}), index(k, {run}), index(v, {run}), {}, true));
  }
  return result;
}

/// A length rounded up by at most a quarter, or to a multiple of 16.
Int room_for(Int length) {
  const Int unit = std::max<Int>(static_cast<Int>(std::bit_floor<std::uint64_t>(length)) / 4, 16);
  return (length + unit - 1) / unit * unit;
}

/// `room` consecutive positions from `first`. Those past `length` repeat the last, so they read nothing foreign.
Tensor run_from(X first, X length, Int room) { return first + minimum(arange(room), length - 1); }

/// The rows of `cache` at some slots, of which sequence `i` has a row. Its own end at the column `end`.
Tensor cached(X cache, X slots, X i, X end, X length, Int room) {
  const Tensor own = take(slots, run_from(i * slots.shape(1) + end - length, length, room));
  return heads_first(at_least_single(take(cache, positions(own, cache.shape(0)), 0)));
}

std::vector<Run> decoded_runs(X scores, X cache, X slots, X starts, X lengths, Int longest) {
  check_rank("the scores", scores, 2);
  check_rank("the cache", cache, 3);
  check_rank("the slots", slots, 2);
  check(cache.shape(1) > 0 && scores.shape(0) % cache.shape(1) == 0, ErrorKind::shape,
        "the heads of the cache must divide those of the scores, got shapes ", cache.shape(), " and ", scores.shape());
  check_shape("the lengths", lengths, {slots.shape(0)});
  std::vector<Run> runs = runs_of(starts, lengths, scores.shape(1));
  for (const auto& [start, length] : runs) {
    check(length <= longest && longest <= slots.shape(1), ErrorKind::value, "the longest length must be at least ",
          length, " and at most the ", slots.shape(1), " slots of a row, got ", longest);
  }
  return runs;
}

Tensor token_scores(X scores, X q, X k, X slots, X starts, X lengths, Int longest) {
  static const Composite of_one("diopi_token_scores", [](X q, X k, X slots, X i, X end, X length, Int room) {
    const Tensor queries = reshape(at_least_single(take(q, i, 0)), {k.shape(1), -1, k.shape(2)});
    const Tensor products = matmul(queries, matrix_transpose(cached(k, slots, i, end, length, room)));
    return reshape(products, {-1, room}) / std::sqrt(static_cast<double>(k.shape(2)));
  });
  const std::vector<Run> runs = decoded_runs(scores, k, slots, starts, lengths, longest);
  check_shape("the query", q, {slots.shape(0), scores.shape(0), k.shape(2)});
  Tensor result = copy(scores);
  for (Int i = 0; i < std::ssize(runs); ++i) {
    const Int length = runs[i].length;
    if (length == 0) continue;
    const Tensor own = of_one(q, k, slots, i, longest, length, room_for(length));
    assign(result, {Slice{}, runs[i].slice()}, index(own, {Slice{}, Slice{0, length}}));
  }
  return result;
}

Tensor token_values(X scores, X v, X slots, X starts, X lengths, Int longest, Unused /*spare_slot*/) {
  static const Composite of_one("diopi_token_values", [](X scores, X v, X slots, X i, X end, X length) {
    const Int room = scores.shape(1);
    const Tensor weights = softmax(where(arange(room) < length, at_least_single(scores), -HUGE_VAL), -1);
    const Tensor values = matmul(reshape(weights, {v.shape(1), -1, room}), cached(v, slots, i, end, length, room));
    return reshape(values, {scores.shape(0), v.shape(2)});
  });
  const std::vector<Run> runs = decoded_runs(scores, v, slots, starts, lengths, longest);
  Tensor result = zeros({slots.shape(0), scores.shape(0), v.shape(2)}, v.dtype());
  for (Int i = 0; i < std::ssize(runs); ++i) {
    const Int length = runs[i].length;
    if (length == 0) continue;
    const Tensor own = pad(index(scores, {Slice{}, runs[i].slice()}), {0, room_for(length) - length});
    assign(result, {i}, of_one(own, v, slots, i, longest, length));
  }
  return result;
}

/// `x` as [rows..., heads, width]. Its last axis, or its last two, hold the heads.
Tensor by_head(X x, Dims rows, Int heads, Int width) {
  check(heads > 0 && width > 0 && x.ndim() > 1 &&
            ((x.shape(-1) % width == 0 && x.shape(-1) / width == heads) ||
             (x.shape(-1) == width && x.shape(-2) == heads)),
        ErrorKind::shape, "each operand must end in ", heads, " heads of width ", width, ", got shape ", x.shape());
  rows.push_back(heads);
  rows.push_back(width);
  return reshape(x, rows);
}

/// The part of a mask for sequence `i` of `count`. It has a row for each sequence, or one for all.
Tensor visible_to(Int i, Int count, X hidden, const Dims& rest) {
  check(as_mask(hidden).dtype() == DType::bool_, ErrorKind::dtype, "the mask must be bool or uint8, got ",
        hidden.dtype());
  const Int rows = hidden.size() / std::max<Int>(rest.product(), 1);
  check(rows == 1 || rows == count, ErrorKind::shape, "there must be one mask, or one for each of the ", count,
        " sequences, got shape ", hidden.shape());
  Dims shape = rest;
  shape.insert(0, rows);
  return ~as_mask(index(reshape(hidden, shape), {rows == 1 ? 0 : i}));
}

/// Each prompt is padded to the longest length. Attention is causal, with or without a mask.
Tensor prompt_attention(X q, X k, X v, X hidden, const Integers& lengths, Int longest, Int heads, Int key_heads,
                        Int width) {
  const Dims rows{std::ssize(lengths), longest};
  const Tensor queries = by_head(q, rows, heads, width);
  const Tensor keys = by_head(k, rows, key_heads, width), values = by_head(v, rows, key_heads, width);
  const Tensor result = zeros_like(queries);
  for (Int i = 0; i < rows[0]; ++i) {
    check(lengths[i] >= 0 && lengths[i] <= longest, ErrorKind::value, "each length must lie in [0, ", longest,
          "], got ", lengths[i]);
    const Slice run{0, lengths[i]};
    Tensor visible;
    if (hidden.defined())
      visible = index(visible_to(i, rows[0], hidden, {hidden.shape(-2), hidden.shape(-1)}), {run, run});
    assign(result, {i, run},
           attended(index(queries, {i, run}), index(keys, {i, run}), index(values, {i, run}), visible, true));
  }
  return reshape(result, q.shape());
}

/// One query for each sequence, whose keys and values lie in the blocks that its row of `blocks` names.
Tensor paged_attention(X q, X k, X v, X hidden, const Integers& lengths, Int heads, Int key_heads, Int width, X blocks,
                       Int block_size) {
  static const Composite of_one("diopi_paged", [](X q, X k, X v, X blocks, X visible, X length, Int room, Int size) {
    const Tensor token = run_from(0, length, room);
    const Tensor block = positions(take(blocks, floor_divide(token, size)), (k.shape(0) + size - 1) / size);
    const Tensor slots = block * size + token % size;
    const Tensor is_own = arange(room) < length;
    return attended(q, take(k, slots, 0), take(v, slots, 0), visible.defined() ? is_own & visible : is_own, false);
  });
  const Int count = std::ssize(lengths);
  const Tensor queries = by_head(q, {count, 1}, heads, width);
  const Tensor keys = by_head(k, {-1}, key_heads, width), values = by_head(v, {-1}, key_heads, width);
  check(blocks.ndim() == 2 && blocks.shape(0) == count, ErrorKind::shape,
        "the table must have a row of blocks for each of the ", count, " sequences, got shape ", blocks.shape());
  check(block_size > 0 && block_size <= keys.shape(0), ErrorKind::value, "the size of a block must lie in [1, ",
        keys.shape(0), "], got ", block_size);
  const Int most = std::min(blocks.shape(1) * block_size, hidden.defined() ? hidden.shape(-1) : INT64_MAX);
  const Tensor result = zeros_like(queries);
  for (Int i = 0; i < count; ++i) {
    check(lengths[i] >= 0 && lengths[i] <= most, ErrorKind::value, "the table and the mask allow lengths in [0, ", most,
          "], got ", lengths[i]);
    if (lengths[i] == 0) continue;
    const Int room = room_for(lengths[i]);
    Tensor visible;
    if (hidden.defined()) visible = pad(visible_to(i, count, hidden, {hidden.shape(-1)}), {0, room - hidden.shape(-1)});
    assign(result, {i},
           of_one(index(queries, {i}), keys, values, index(blocks, {i}), visible, lengths[i], room, block_size));
  }
  return reshape(result, q.shape());
}

}  // namespace

DIOPI_EAGER(ApplyPenalty, 7, penalized_by_row);
DIOPI(ApplyPenaltyV2, 6, penalized);
DIOPI_EAGER(ContextAttentionInference, 7, context_attention);
DIOPI_EAGER(TokenAttentionInference, 7, token_scores);
DIOPI_EAGER(TokenSoftmaxReduceVInference, 8, token_values);
DIOPI_EAGER(PromptFlashAttention, 10, prompt_attention);
DIOPI_EAGER(PagedAttention, 11, paged_attention);

}  // namespace onefold::diopi
