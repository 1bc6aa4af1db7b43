#include <algorithm>
#include <cmath>

#include "core/layout.h"
#include "onefold/control_flow.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/indexing.h"
#include "onefold/ops/manipulation.h"
#include "onefold/ops/math.h"
#include "onefold/ops/padding.h"
#include "onefold/ops/reduction.h"
#include "onefold/ops/sequences.h"
#include "ops/networks/lengths.h"
#include "ops/support/accumulation.h"
#include "ops/support/broadcasting.h"
#include "ops/support/gathering.h"
#include "ops/support/hyperparameters.h"
#include "ops/support/loss_terms.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"
#include "ops/support/windows.h"

namespace onefold {

using namespace ops;

namespace {

/// [N, width]: the labels of each target, and then blanks.
Tensor labels_of(const Tensor& targets, const Tensor& lengths, std::int64_t width, std::int64_t blank) {
  const std::int64_t count = lengths.size();
  if (targets.size() == 0) return full({count, width}, blank);
  Tensor starts = numbered(count) * targets.shape(-1);
  if (targets.ndim() == 1) starts = checked_lengths("", primitive::scan(lengths, 0), {count}, targets.size()) - lengths;
  const Tensor is_label = numbered(width) < expand_dims(lengths, 1);
  const Tensor places = where(is_label, expand_dims(starts, 1) + numbered(width), 0);
  return where(is_label, primitive::cast(slices_at(in_line(targets), places, 0), DType::int64), blank);
}

/// Each column moved to the next.
Tensor shifted(const Tensor& x, const Tensor& first) { return pad(x, {1, -1}, "constant", first); }

/// The forward algorithm, [N]. After each step, column j holds the log of the probability of the paths that have given
/// j labels and are at a blank, and of those that are at the label after them.
Tensor log_likelihoods(const Tensor& log_probs, const Tensor& labels, const Tensor& steps, const Tensor& lengths,
                       std::int64_t blank) {
  const Tensor is_running = numbered(log_probs.shape(0), 2) < expand_dims(steps, 1);
  // Padding may hold NaN, which would reach the gradients.
  const auto emitted = [&](const Tensor& x) { return where(is_running, working(x), 0); };
  const Tensor of_blank = emitted(narrowed(log_probs, 2, blank, 1));
  const Tensor of_label = emitted(take_along_axis(log_probs, expand_dims(labels, 0)));
  const Tensor needs_blank = labels == shifted(labels, -1);

  const auto step = [&](const Tensors& at, const Tensors& now) -> Scanned {
    const Tensor before = logaddexp(at[0], shifted(at[1], -HUGE_VAL));
    const Tensor onto = logaddexp(at[1], where(needs_blank, at[0], before));
    return {{where(now[2], before + now[0], at[0]), where(now[2], onto + now[1], at[1])}, {}};
  };
  const Tensor nowhere = full(labels.shape(), -HUGE_VAL, of_blank.dtype());
  const Tensors last =
      scan(step, {where(numbered(labels.shape(1)) == 0, 0, nowhere), nowhere}, {of_blank, of_label, is_running}).carry;
  // A target that is longer than the labels have room for is longer than its input too.
  const Tensor end = expand_dims(minimum(lengths, labels.shape(1) - 1), 1);
  const Tensor total = take_along_axis(logaddexp(last[0], shifted(last[1], -HUGE_VAL)), end);
  return where(lengths > steps, -HUGE_VAL, squeeze(total, 1));
}

/// No target is longer than `longest`, unless that is an error.
Tensor connectionist(const Tensor& input, const Tensor& targets, const Tensor& input_lengths,
                     const Tensor& target_lengths, std::int64_t blank, Total total, bool zero_infinity,
                     std::int64_t longest) {
  const DType dtype = floating_dtype("log_probs", input);
  check(input.ndim() == 2 || input.ndim() == 3, ErrorKind::shape, "log_probs must be [T, N, C] or [T, C], got shape ",
        input.shape());
  const Dims batch = sizes_of(input.shape(), 1, input.ndim() - 1);
  const std::int64_t steps = input.shape(0), count = batch.product(), classes = input.shape(-1);
  check(blank >= 0 && blank < classes, ErrorKind::index, "blank must be in [0, ", classes, "), got ", blank);
  check(is_integer(targets.dtype()), ErrorKind::dtype, "targets must be integers, got ", targets.dtype());
  check(targets.ndim() == 1 || (targets.ndim() == 2 && targets.shape(0) == count), ErrorKind::shape,
        "targets must be a vector, or have a row for each of the ", count, " sequences, got shape ", targets.shape());
  const Tensor frames = in_line(checked_lengths("input_lengths", input_lengths, batch, steps));
  const Tensor lengths = in_line(checked_lengths("target_lengths", target_lengths, batch, targets.shape(-1)));

  const std::int64_t width = std::min({longest, targets.shape(-1), steps}) + 1;
  const Tensor labels = row_numbers(labels_of(targets, lengths, width, blank), classes);
  const Tensor found = log_likelihoods(reshape(input, {steps, count, classes}), labels, frames, lengths, blank);
  const Tensor losses = where(found == -HUGE_VAL, zero_infinity ? 0 : HUGE_VAL, 0 - found);
  return total_of(reshape(total == Total::mean ? losses / maximum(lengths, 1) : losses, batch), total, dtype);
}

/// Targets that lie end to end do not show by their shape how long one may be. So their lengths are read if they can
/// be, and rounded up for similar calls to share a plan.
std::int64_t longest_of(const Tensor& targets, const Tensor& lengths) {
  constexpr std::int64_t unknown = INT64_MAX, unit = 16;
  if (targets.ndim() != 1 || lengths.size() < 2 || !is_integer(lengths.dtype())) return unknown;
  const Tensor longest = max(lengths);
  if (longest.is_traced()) return unknown;
  return round_up(std::clamp<std::int64_t>(longest.item<std::int64_t>(), 0, targets.size()) + 1, unit) - 1;
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, std::int64_t blank, std::string_view reduction, bool zero_infinity,
                Out out) {
  static const Composite op("ctc_loss", connectionist);
  const std::int64_t longest = blaming("ctc_loss", [&] { return longest_of(targets, target_lengths); });
  return op(log_probs, targets, input_lengths, target_lengths, blank, total_named("ctc_loss", reduction), zero_infinity,
            longest, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands transcribed(const Dims& s) {
  const std::int64_t count = last(s) % 20;
  return {{{6, count, 4}, {-3, 0}},
          positions({count, 2}, 4, false),
          {{count}, {4, 6}, DType::int64},
          {{count}, {0, 2}, DType::int64}};
}

static const StatedSamples stated([](Sampler& sample) {
  sample("ctc_loss", transcribed, cancelling, {{"reduction", "none"}});
});

}  // namespace onefold::sampling
