// Loops and branches that stay in a graph.
//
// Each function that these are given is traced, so it cannot read data. It may capture tensors, and gradients reach
// those too.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "onefold/transforms.h"

namespace onefold {

struct Scanned {
  Tensors carry;
  Tensors ys;
};

using ScanFunction = std::function<Scanned(const Tensors& carry, const Tensors& x)>;

struct ScanOptions {
  std::optional<std::int64_t> length = std::nullopt;  ///< The count of steps. It is needed if there are no `xs`.
  bool reverse = false;  ///< Goes from the last position to the first. Each y stays at the position of its x.
};

/// Calls `function` on the carry and each position of the first axis of `xs`. Returns the last carry, and the ys
/// stacked on a new first axis. The carry keeps its shapes and dtypes. A host number in `init` takes the dtype that
/// `function` promotes it to.
///
/// The gradient keeps the carry of each step, and computes the step again from that.
Scanned scan(const ScanFunction& function, const Tensors& init, const Tensors& xs, const ScanOptions& options = {});

using Condition = std::function<Tensor(const Tensors& carry)>;

/// Replaces the carry by `body(carry)` while `condition(carry)`, a 0-D bool, is true. The carry is as in `scan`. It has
/// a derivative by `jvp` alone.
Tensors while_loop(const Condition& condition, const Function& body, const Tensors& init);

/// `if_true(operands)` if the 0-D `predicate` is not zero, and otherwise `if_false(operands)`. Both are traced, and
/// must give the same shapes and dtypes, but only one runs. Neither may write to the operands.
Tensors cond(const Tensor& predicate, const Function& if_true, const Function& if_false, const Tensors& operands = {});

/// `function(arguments)`. A gradient keeps only the arguments and the results, and computes the rest again.
Tensors checkpoint(const Function& function, const Tensors& arguments);

/// The same for a function whose arguments and result are each a `Tensor` or `Tensors`.
template <class Fn>
auto checkpoint(Fn fn) {
  return [fn = std::move(fn)]<class... Args>(const Args&... args) {
    const Tensors results = checkpoint(detail::flat_function(fn, args...), detail::flatten(args...));
    auto next = results.begin();
    using Result = std::invoke_result_t<const Fn&, const detail::Leaves<Args>&...>;
    return detail::take_leaves<Result>(next, std::ssize(results));
  };
}

}  // namespace onefold
