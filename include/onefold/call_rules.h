// What makes a graph behave as a call of its function does. For `compile` and the language bindings.
#pragma once

#include "onefold/graph.h"

namespace onefold::detail {

struct CallRules {
  /// A result that is a view of an argument or of another result stays one.
  bool keeps_views = false;
  /// Arithmetic on host numbers throws `NumberError` where Python would raise, or would give a wider type.
  bool python_numbers = false;
  /// If set, it gets the positions of the results that Python's operators alone make from numbers.
  std::vector<int>* arithmetic_results = nullptr;
};

Graph trace_call(const Function& function, std::span<const Tensor> arguments, const TraceOptions& options,
                 CallRules rules);

/// A graph does not serve these values of its host numbers. It has run nothing.
class NumberError : public Error {
 public:
  explicit NumberError(const Error& cause) : Error(cause) {}
};

}  // namespace onefold::detail
