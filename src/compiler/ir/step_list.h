#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/step.h"

namespace onefold {

/// What is known of a buffer when a plan is compiled.
struct BufferFacts {
  std::int64_t fresh_bytes = 0;  ///< Its size if the plan allocates it, and 0 if it is the caller's.
  /// On a device other than the CPU: it is one element in the host's memory, valid only during `Executable::run`.
  bool on_host = false;
};

/// The memory that a plan takes from its caller.
struct Signature {
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
  std::vector<DType> output_dtypes;
  std::vector<BufferFacts> facts;  ///< Of the inputs, then the outputs.
};

struct Buffer {
  std::int64_t bytes = 0;  ///< It is 0 for the inputs and outputs.
  bool is_whole = true;    ///< One store fills it, so a load of the same place may take that store's value.
  bool is_local = false;  ///< Only one group of stripes uses it. It holds a single stripe, and each thread has its own.
  int node = absent;      ///< Of a temporary: the value of the graph that it holds, unless it holds partial results.
};

/// How the stripes of a step move through a buffer.
struct StripeAccess {
  int buffer;
  std::int64_t stride;  ///< In bytes, from one stripe to the next.
  bool is_confined;     ///< Stripe s touches nothing outside [s * stride, (s + 1) * stride).
  bool writes;
};

/// Steps that run one stripe of rows at a time, so that each finds in the cache what the one before it wrote. That
/// fuses a product with its bias, its activation and the next product. Stripes are independent, and their count
/// depends on shapes alone.
struct Stripes {
  int begin;  ///< The steps, each of which describes its first stripe.
  int end;
  std::int64_t count;
  std::vector<std::vector<StripeAccess>> accesses;  ///< For each step.
};

/// The steps that compute a graph. Buffers are numbered: the inputs, then the outputs, then the temporaries.
struct StepList {
  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<Stripes> groups;  ///< In the order of their steps.

  int buffer_count() const { return static_cast<int>(buffers.size()); }
};

/// Whether it writes to memory that the plan does not allocate. `facts` may leave out the temporaries.
bool writes_to_caller(const Step& step, std::span<const BufferFacts> facts);

/// The first and last step that needs each buffer, or `absent`. A group needs its buffers throughout.
std::vector<std::pair<int, int>> live_ranges(const StepList& list);

/// Names a plan's buffers by their numbers: "in0", "number0", "out0", "tmp0".
struct BufferNames {
  int inputs = 0;
  int numbers = 0;  ///< What the host works out for a device. They follow the inputs.
  int outputs = 0;

  std::string operator()(int buffer) const;
};

std::string to_string(const StepList& list, const BufferNamer& name);

}  // namespace onefold
