// Rotary embedding, and attention in its several layouts.

#include "onefold/ops/attention.h"

#include <cmath>

#include "../call.h"
#include "../conventions.h"
#include "../host.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/frameworks.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/padding.h"
#include "onefold/ops/random.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/rotary.h"
#include "onefold/transforms.h"

namespace onefold::diopi {
namespace {

/// Each half of a head has its own half of the tables, which are as wide as the head.
Tensors rotated_pair(X query, X key, X cos, X sin, Int width) {
  check(width > 0 && width % 2 == 0, ErrorKind::value, "the width of a head must be even and positive, got ", width);
  const auto rotated = [&](X x) {
    const Tensor heads = reshape(x, {x.shape(0), -1, width});
    const Tensors halves = split(heads, width / 2, -1);
    return reshape(heads * cos + concat({-halves[1], halves[0]}, -1) * sin, x.shape());
  };
  return {rotated(query), rotated(key)};
}

/// Which keys a query sees, and how.
struct Rules {
  double scale;
  bool is_causal;
  double dropout = 0;
  Tensor key;
  Int before = -1;  ///< The window around a query's position. A negative width has no limit.
  Int after = -1;
  Tensor slopes;               ///< ALiBi's, [heads] or [batch, heads].
  Tensor hidden;               ///< True where a query does not see a key.
  bool aligns_starts = false;  ///< Of the queries and the keys. Otherwise their ends are aligned.
};

/// [batch, length, heads, width] to [batch, heads, length, width], and back.
Tensor heads_first(X x) {
  check_rank("each of the query, the key and the value", x, 4);
  return permute_dims(x, {0, 2, 1, 3});
}

/// What is added to the scores, or nothing where `is_causal` says it all.
Tensor bias_of(X q, X k, const Rules& rules) {
  const Int queries = q.shape(1);
  const Int keys = k.shape(1);
  const Int first = rules.aligns_starts ? 0 : keys - queries;
  const bool is_plain = rules.before < 0 && rules.after < 0 && !rules.slopes.defined() && !rules.hidden.defined() &&
                        (!rules.is_causal || first == 0);
  if (is_plain) return {};
  const DType dtype = at_least_single(q).dtype();
  const Tensor ahead = arange(keys) - expand_dims(arange(first, first + queries), 1);
  Tensor bias = zeros({queries, keys}, dtype);
  if (rules.slopes.defined()) bias = bias - expand_dims(astype(rules.slopes, dtype), {-2, -1}) * abs(ahead);
  if (rules.is_causal || rules.after >= 0) bias = where(ahead > (rules.is_causal ? 0 : rules.after), -HUGE_VAL, bias);
  if (rules.before >= 0) bias = where(ahead < -rules.before, -HUGE_VAL, bias);
  return rules.hidden.defined() ? where(as_mask(rules.hidden), -HUGE_VAL, bias) : bias;
}

Tensor attended(X q, X k, X v, const Rules& rules) {
  const Tensor bias = bias_of(q, k, rules);
  return heads_first(scaled_dot_product_attention(heads_first(q), heads_first(k), heads_first(v), bias, rules.dropout,
                                                  !bias.defined() && rules.is_causal, rules.scale, true, rules.key));
}

/// [batch, heads, length].
Tensor log_sums(X q, X k, const Rules& rules) {
  const Tensor bias = bias_of(q, k, rules);
  return attention_logsumexp(heads_first(q), heads_first(k), bias, !bias.defined() && rules.is_causal, rules.scale,
                             true);
}

/// Sequences that lie end to end, in tensors of shape [length, heads, width].
class Sequences {
 public:
  Sequences(Integers query_starts, Integers key_starts, Rules rules)
      : query_starts_(std::move(query_starts)), key_starts_(std::move(key_starts)), rules_(std::move(rules)) {
    check(query_starts_.size() == key_starts_.size() && query_starts_.size() > 1, ErrorKind::shape,
          "queries and keys must have as many sequences, and at least one");
  }

  Tensor attend(X q, X k, X v) const {
    Tensors parts;
    for (Int i = 0; i < count(); ++i) {
      parts.push_back(attended(part(q, query_starts_, i), part(k, key_starts_, i), part(v, key_starts_, i), rules(i)));
    }
    return squeeze(concat(parts, 1), 0);
  }

  /// [sequences, heads, longest], with zeros past the end of each.
  Tensor padded_log_sums(X q, X k, Int longest) const {
    Tensors parts;
    for (Int i = 0; i < count(); ++i) {
      const Tensor sums = log_sums(part(q, query_starts_, i), part(k, key_starts_, i), rules(i));
      check(sums.shape(-1) <= longest, ErrorKind::value, "no sequence may be longer than ", longest, ", got ",
            sums.shape(-1));
      parts.push_back(pad(sums, {0, longest - sums.shape(-1)}));
    }
    return concat(parts);
  }

 private:
  Int count() const { return std::ssize(query_starts_) - 1; }

  static Tensor part(X x, const Integers& starts, Int i) {
    check(starts[0] == 0 && starts[i] <= starts[i + 1] && starts.back() == x.shape(0), ErrorKind::value,
          "the sequences' bounds must ascend from 0 to ", x.shape(0), ", got ", starts[i], " and ", starts[i + 1],
          " of a list from ", starts[0], " to ", starts.back());
    return index(x, {NewAxis{}, Slice{starts[i], starts[i + 1]}});
  }

  Rules rules(Int i) const {
    Rules own = rules_;
    if (own.dropout != 0) own.key = random::fold_in(own.key, i);
    if (own.slopes.defined() && own.slopes.ndim() == 2) own.slopes = index(own.slopes, {i});
    return own;
  }

  Integers query_starts_;
  Integers key_starts_;
  Rules rules_;
};

Integers read(X starts) { return starts.to_vector<Int>(); }

// The multi-head and flash forms. The generator is all that their backward functions get of the dropout mask.

/// With dropout, `attend` must give `result` again, or else its mask is not that of the forward call.
Tensors attention_gradients(X gradient, const Tensors& qkv, double p, X result,
                            const std::function<Tensor(X, X, X)>& attend) {
  const Vjp again = vjp([&](const Tensors& in) { return Tensors{attend(in[0], in[1], in[2])}; }, qkv);
  if (p != 0 && again.outputs[0].size() > 0) {
    check(result.defined(), ErrorKind::value, "with dropout, the forward call's result is needed, got null");
    const Tensor given = fitted(at_least_single(result), again.outputs[0].shape());
    const double tolerance = result.dtype() == DType::bfloat16 ? 0x1p-6 : is_half(result.dtype()) ? 0x1p-9 : 0x1p-14;
    check(!any(abs(again.outputs[0] - given) > tolerance * max(abs(given))).item<bool>(), ErrorKind::value,
          "the dropout mask is not that of the forward call: pass its generator, and use that for nothing in between");
  }
  return again.pullback({fitted(gradient, again.outputs[0].shape())});
}

Tensors attention_gradients(X gradient, const Tensors& qkv, X result, const Rules& rules) {
  return attention_gradients(gradient, qkv, rules.dropout, result,
                             [&](X q, X k, X v) { return attended(q, k, v, rules); });
}

Tensors packed_gradients(X gradient, const Tensors& qkv, X result, X query_starts, X key_starts, const Rules& rules) {
  const Sequences sequences(read(query_starts), read(key_starts), rules);
  return attention_gradients(gradient, qkv, rules.dropout, result,
                             [&](X q, X k, X v) { return sequences.attend(q, k, v); });
}

Tensor no_debug_mask(bool wanted) {
  if (wanted) throw NotImplemented{"there is no debug mask"};
  return zeros({0}, DType::bool_);
}

Tensors multi_head(X q, X k, X v, double p, bool is_causal, bool debugs, double scale, X key) {
  const Rules rules{scale, is_causal, p, key};
  return {attended(q, k, v, rules), log_sums(q, k, rules), no_debug_mask(debugs)};
}

Tensors multi_head_gradients(X gradient, X q, X k, X v, X result, Unused /*log_sums*/, double p, bool is_causal,
                             const LastKey& key, double scale) {
  return attention_gradients(gradient, {q, k, v}, result, {scale, is_causal, p, key});
}

Tensors packed_multi_head(X q, X k, X v, X query_starts, X key_starts, Int longest, Unused /*longest_key*/, double p,
                          bool is_causal, bool debugs, double scale, X key) {
  const Sequences sequences(read(query_starts), read(key_starts), {scale, is_causal, p, key});
  return {sequences.attend(q, k, v), sequences.padded_log_sums(q, k, longest), no_debug_mask(debugs)};
}

Tensors packed_multi_head_gradients(X gradient, X q, X k, X v, X result, Unused /*log_sums*/, X query_starts,
                                    X key_starts, Unused /*longest*/, Unused /*longest_key*/, double p, bool is_causal,
                                    const LastKey& key, double scale) {
  return packed_gradients(gradient, {q, k, v}, result, query_starts, key_starts, {scale, is_causal, p, key});
}

Tensors flash(X key, X q, X k, X v, X slopes, double p, double scale, bool is_causal, Int before, Int after) {
  const Rules rules{scale, is_causal, p, key, before, after, slopes};
  return {attended(q, k, v, rules), log_sums(q, k, rules)};
}

Tensors flash_gradients(X gradient, const LastKey& key, X q, X k, X v, X slopes, X result, Unused /*log_sums*/,
                        double p, double scale, bool is_causal, Int before, Int after) {
  return attention_gradients(gradient, {q, k, v}, result, {scale, is_causal, p, key, before, after, slopes});
}

Tensors packed_flash(X key, X q, X k, X v, X query_starts, X key_starts, X slopes, Int longest, Unused /*longest_key*/,
                     double p, double scale, bool is_causal, Int before, Int after) {
  const Sequences sequences(read(query_starts), read(key_starts), {scale, is_causal, p, key, before, after, slopes});
  return {sequences.attend(q, k, v), sequences.padded_log_sums(q, k, longest)};
}

Tensors packed_flash_gradients(X gradient, const LastKey& key, X q, X k, X v, X query_starts, X key_starts, X slopes,
                               X result, Unused /*log_sums*/, Unused /*longest*/, Unused /*longest_key*/, double p,
                               double scale, bool is_causal, Int before, Int after) {
  const Rules rules{scale, is_causal, p, key, before, after, slopes};
  return packed_gradients(gradient, {q, k, v}, result, query_starts, key_starts, rules);
}

// The customized forms. What they save for the backward function is the library's own affair: here, the dropout key.
// Callers set `is_causal` with any mask, so the mask decides. A long causal one is cut short, and aligns the starts.

Tensors with_saved(X result, X key) {
  const Tensor nothing = zeros({0});
  return {result, key, nothing, nothing, nothing};
}

Tensor attended_by_mask(X q, X k, X v, Rules rules) {
  if (rules.is_causal && rules.hidden.defined()) {
    const auto is_short = [&](int axis, X x) {
      return rules.hidden.shape(axis) > 1 && rules.hidden.shape(axis) < x.shape(1);
    };
    rules.is_causal = rules.aligns_starts = rules.hidden.ndim() == 2 && (is_short(0, q) || is_short(1, k));
    if (rules.is_causal) rules.hidden = {};
  }
  return attended(q, k, v, rules);
}

Tensor attended_in(Name layout, Int heads, X q, X k, X v, const Rules& rules) {
  if (layout == "BSND") return attended_by_mask(q, k, v, rules);
  if (layout == "BNSD") return heads_first(attended_by_mask(heads_first(q), heads_first(k), heads_first(v), rules));
  check(layout == "BSH" || layout == "SBH", ErrorKind::value, "the layout must be BSND, BNSD, BSH or SBH, got ",
        layout);
  check(heads > 0 && q.shape(-1) % heads == 0, ErrorKind::shape, "the heads must divide the last axis, got ", heads,
        " for shape ", q.shape());
  const auto batch_first = [&](X x) {
    check_rank("each of the query, the key and the value", x, 3);
    return layout == "SBH" ? permute_dims(x, {1, 0, 2}) : x;
  };
  const auto by_head = [&](X x) {
    const Tensor y = batch_first(x);
    return reshape(y, {y.shape(0), y.shape(1), -1, q.shape(-1) / heads});
  };
  return batch_first(flatten(attended_by_mask(by_head(q), by_head(k), by_head(v), rules), 2));
}

Tensors customized(X key, X q, X k, X v, X slopes, X hidden, double p, double scale, bool is_causal, Int before,
                   Int after, Int heads, Name layout) {
  const Rules rules{scale, is_causal, p, key, before, after, slopes, hidden};
  return with_saved(attended_in(layout, heads, q, k, v, rules), key);
}

Tensors customized_gradients(X gradient, X q, X k, X v, X slopes, Unused /*result*/, X hidden, X key, Unused /*saved*/,
                             Unused /*saved*/, Unused /*saved*/, double p, double scale, bool is_causal, Int before,
                             Int after, Int heads, Name layout) {
  const Rules rules{scale, is_causal, p, key, before, after, slopes, hidden};
  return pulled_back(gradient, {q, k, v},
                     [&](const Tensors& in) { return attended_in(layout, heads, in[0], in[1], in[2], rules); });
}

/// These bounds leave out the first, which is 0.
Sequences ending_at(Integers query_ends, Integers key_ends, X hidden, Rules rules) {
  if (hidden.defined()) {
    const bool is_causal =
        rules.is_causal && all(as_mask(hidden) == triu(ones(hidden.shape(), DType::bool_), 1)).item<bool>();
    if (!is_causal) throw NotImplemented{"sequences of several lengths take no mask but a causal one"};
    rules.aligns_starts = true;
  }
  query_ends.insert(query_ends.begin(), 0);
  key_ends.insert(key_ends.begin(), 0);
  return {std::move(query_ends), std::move(key_ends), std::move(rules)};
}

Tensors packed_customized(X key, X q, X k, X v, const Integers& query_ends, const Integers& key_ends, X slopes,
                          X hidden, Unused /*longest*/, Unused /*longest_key*/, double p, double scale, bool is_causal,
                          Int before, Int after) {
  const Rules rules{scale, is_causal, p, key, before, after, slopes};
  return with_saved(ending_at(query_ends, key_ends, hidden, rules).attend(q, k, v), key);
}

Tensors packed_customized_gradients(X gradient, X q, X k, X v, const Integers& query_ends, const Integers& key_ends,
                                    X slopes, Unused /*result*/, X hidden, X key, Unused /*saved*/, Unused /*saved*/,
                                    Unused /*saved*/, Unused /*longest*/, Unused /*longest_key*/, double p,
                                    double scale, bool is_causal, Int before, Int after) {
  const Rules rules{scale, is_causal, p, key, before, after, slopes};
  const Sequences sequences = ending_at(query_ends, key_ends, hidden, rules);
  return pulled_back(gradient, {q, k, v}, [&](const Tensors& in) { return sequences.attend(in[0], in[1], in[2]); });
}

}  // namespace

DIOPI(RotaryEmbedding, 6,
      [](X x, X cos, X sin, bool conj, bool interleaved) { return rotary_embedding(x, cos, sin, conj, interleaved); });
DIOPI(RotaryEmbeddingV2, 5, rotated_pair);

DIOPI(MultiHeadAttention, 11, multi_head);
DIOPI_EAGER_IF(MultiHeadAttentionBackward, 13, 7, multi_head_gradients);
DIOPI(FlashAttention, 12, flash);
DIOPI_EAGER_IF(FlashAttentionBackward, 16, 12, flash_gradients);
DIOPI(CustomizedFlashAttention, 18, customized);
DIOPI(CustomizedFlashAttentionBackward, 21, customized_gradients);

// Each batch has new lengths, so one plan for it all would seldom be used twice.
DIOPI_EAGER(MultiHeadAttentionVarLen, 15, packed_multi_head);
DIOPI_EAGER(MultiHeadAttentionVarLenBackward, 17, packed_multi_head_gradients);
DIOPI_EAGER(FlashAttentionVarLen, 16, packed_flash);
DIOPI_EAGER(FlashAttentionVarLenBackward, 20, packed_flash_gradients);
DIOPI_EAGER(CustomizedFlashAttentionVarLen, 20, packed_customized);
DIOPI_EAGER(CustomizedFlashAttentionVarLenBackward, 23, packed_customized_gradients);

}  // namespace onefold::diopi
