#pragma once

#include <optional>
#include <vector>

#include "compiler/step.h"

namespace onefold {

/// How the stripes of a step move through a buffer.
struct Shift {
  int buffer;
  std::int64_t bytes;  ///< From one stripe to the next.
  bool is_confined;    ///< Stripe s touches nothing outside [s * bytes, (s + 1) * bytes).
  bool writes;
};

/// A step as equal stripes, which differ only in where their buffers start.
struct Cut {
  Step first;
  std::vector<Shift> shifts;  ///< One for each buffer.
  /// If the cut runs through a reduction, the stripes write partial results to new buffers, and this finishes the work.
  std::optional<Kernel> rest;
  std::vector<std::int64_t> new_buffer_bytes;
};

/// The ways to cut a step into `count` stripes, best first. New buffers are numbered from `next_buffer`.
std::vector<Cut> cuts_of(const Step& step, std::int64_t count, int next_buffer);

/// The first axis of the batch that is longer than 1, or else that of the rows.
int leading_axis(const Matmul& product);

}  // namespace onefold
