#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/step_list.h"

namespace onefold {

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

/// The first axis of the batch that is longer than 1, or else that of the rows.
int leading_axis(const Matmul& product);

}  // namespace onefold
