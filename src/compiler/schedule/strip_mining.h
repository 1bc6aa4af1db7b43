#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/step_list.h"

namespace onefold {

/// How the stripes of a step move through a buffer, in elements.
struct StripeAccess {
  int buffer;
  DType dtype;
  std::int64_t stride;  ///< From one stripe to the next.
  std::int64_t end;     ///< Of what the first stripe touches.
  bool is_confined;     ///< Stripe s touches nothing outside [s * stride, (s + 1) * stride).
  bool writes;
};

/// A step as equal stripes, which differ only in where their buffers start.
struct StripMined {
  Step first_stripe;
  std::vector<StripeAccess> accesses;  ///< One for each buffer.
  /// If the striped axis is a reduced one, the stripes write partial results to new buffers, and this finishes the
  /// work.
  std::optional<Kernel> combine;
  std::vector<std::int64_t> new_buffer_bytes;
};

/// The ways to divide a step into `count` stripes, best first. New buffers are numbered from `next_buffer`.
std::vector<StripMined> strip_mine(const Step& step, std::int64_t count, int next_buffer);

/// The axis along which a contraction's result takes its longest steps, or `absent`.
int leading_axis(const Contraction& contraction);

}  // namespace onefold
