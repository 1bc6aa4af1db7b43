// Checks on host numbers. Those that a trace cannot make are kept beside its graph, and run on the host before each
// call. So a new value needs no new trace, and no kernel has to be able to fail.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "graph/trace.h"

namespace onefold {

/// Throws if the numbers, which have values, break its rule.
using NumberRule = std::function<void(std::span<const Tensor> numbers)>;

/// Applies `rule` now, or if any of the numbers is traced, before each call of the graph.
void check_numbers(std::span<const Tensor> numbers, const NumberRule& rule);

/// For each node, whether it is a number that Python's operators could have made from the inputs.
std::vector<bool> find_python_arithmetic(const Dag& dag);

struct NumberCheck {
  NodeList places;  ///< Of its numbers, in a list that the owner keeps.
  NumberRule rule;
};

/// The checks of one graph.
class NumberChecks {
 public:
  NumberChecks() = default;
  /// The places of `checks` are nodes of `dag`.
  NumberChecks(const Dag& dag, std::vector<NumberCheck> checks);

  bool empty() const { return checks_.empty(); }
  /// Takes the inputs of the graph, and throws `detail::NumberError`.
  void run(std::span<const Tensor> inputs) const;

 private:
  std::vector<NumberCheck> checks_;  ///< Their places count through the number inputs, and then the results of `op_`.
  std::vector<int> number_inputs_;
  std::shared_ptr<const OperatorState> op_;  ///< Computes the numbers that are not inputs, if there are any.
};

/// Collects the checks on the numbers of the innermost trace.
class NumberCheckScope {
 public:
  /// Whose rules the arithmetic on numbers follows. See `detail::CallRules::python_numbers`.
  enum class Arithmetic : std::uint8_t { ieee, python, inherited };

  explicit NumberCheckScope(Arithmetic arithmetic);
  NumberCheckScope(const NumberCheckScope&) = delete;
  NumberCheckScope& operator=(const NumberCheckScope&) = delete;
  ~NumberCheckScope();

  /// `trace.finish(outputs)`, and its checks.
  std::pair<Dag, NumberChecks> finish(Trace& trace, Tensors outputs);

 private:
  friend void check_numbers(std::span<const Tensor> numbers, const NumberRule& rule);

  NumberCheckScope* outer_;
  int trace_depth_ = open_traces();
  Arithmetic arithmetic_;
  Tensors numbers_;
  std::vector<NumberCheck> checks_;
};

}  // namespace onefold
