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
  std::int64_t bytes = 0;      ///< It is 0 for the inputs and outputs.
  bool is_whole = true;        ///< One store fills it, so a load of the same place may take that store's value.
  std::int64_t gap_bytes = 0;  ///< Of its bytes, those that its layout leaves unused.
  int node = absent;  ///< Of a temporary: the value of the graph that it holds, unless it holds partial results.
};

/// The steps that compute a graph. Buffers are numbered: the inputs, then the outputs, then the temporaries.
struct StepList {
  std::vector<Step> steps;
  std::vector<Buffer> buffers;

  int buffer_count() const { return static_cast<int>(buffers.size()); }
};

/// Whether it writes to memory that the plan does not allocate. `facts` may leave out the temporaries.
bool writes_to_caller(const Step& step, std::span<const BufferFacts> facts);

/// The first and last step that needs each buffer, or `absent`.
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
