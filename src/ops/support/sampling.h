// How a file of bodies states its operators' samples:
//
//     namespace onefold::sampling {
//     static const StatedSamples stated([](Sampler& sample) {
//       sample("leaky_relu", {small}, each, {{"negative_slope", 0.2}});
//     });
//     }
//
// An operator needs no line if `default_sample` suits it. The functions here are cold, so that the compiler makes their
// callers small, and what they take needs no destructor.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <variant>

#include "ops/support/sample_operands.h"

namespace onefold::sampling {

using registry::Accuracy;
using registry::ErrorScale;
using registry::SampleCall;

inline constexpr Accuracy exact;
inline constexpr Accuracy extremum{.either_zero = true};
inline constexpr Accuracy each{.elementwise = true};
inline constexpr Accuracy each_extremum{.elementwise = true, .either_zero = true};
inline constexpr Accuracy each_rounded{.ulps = 8, .elementwise = true};
inline constexpr Accuracy rounded{.ulps = 16};
inline constexpr Accuracy summed{.ulps = 8, .scale = ErrorScale::terms};
inline constexpr Accuracy cancelling{.ulps = 16, .scale = ErrorScale::largest};
inline constexpr Accuracy norm{.ulps = 16, .rescales = true};
inline constexpr Accuracy normalized{.ulps = 16, .scale = ErrorScale::largest, .rescales = true};
/// LAPACK is given the same bits on every device, so even the signs of its vectors agree.
inline constexpr Accuracy factored{.ulps = 64, .scale = ErrorScale::largest};

/// Arguments that differ from call to call.
enum class Placeholder : std::uint8_t { case_shape, case_dtype };
using enum Placeholder;

/// An operand that is passed out of turn.
struct OperandAt {
  int position;
};

inline constexpr std::monostate absent;

/// A parameter's name, and its argument. Its strings must be literals. A number serves for a tensor, and an integer
/// for a real number or for `Dims`.
struct Argument {
  using Given =
      std::variant<std::monostate, bool, int, std::int64_t, double, const char*, DType, Dims, Placeholder, OperandAt>;

  template <class T>
  Argument(const char* parameter, T value) : parameter(parameter), value(value) {}
  [[gnu::cold]] Argument(const char* parameter, std::initializer_list<std::int64_t> dims);

  const char* parameter;
  Given value;
};

using Arguments = std::initializer_list<Argument>;

/// The ranges of operands that have the case's shape, or a function from that shape to the operands.
struct OperandRule {
  OperandRule(std::initializer_list<ValueRange> ranges = {}) : ranges(ranges) {}
  OperandRule(Operands (*function)(const Dims&)) : function(function) {}

  std::span<const ValueRange> ranges;
  Operands (*function)(const Dims&) = nullptr;
};

/// A sample, before it meets its operator's declaration.
struct Statement {
  /// Takes this one of several results, counting from the end if it is negative. Otherwise they are joined.
  Statement& result(int position) {
    result_position = position;
    return *this;
  }
  /// Passes the first operand through `function`.
  Statement& prepared(Tensor (*function)(const Tensor&)) {
    prepare = function;
    return *this;
  }

  registry::Sample sample;
  std::vector<Argument> arguments;
  std::optional<int> result_position;
  Tensor (*prepare)(const Tensor&) = nullptr;
  bool is_listed = true;
};

/// Collects statements. A `name` is the registry's, with ":variant" after it if the operator has several samples.
class Sampler {
 public:
  /// The operands go, in order, to the tensor parameters that `arguments` does not name. A list of tensors takes all
  /// that are left. The other parameters keep their defaults. An operator that writes in place is given copies, which
  /// are then stacked as the result.
  [[gnu::cold]] Statement& operator()(std::string_view name, OperandRule operands, const Accuracy& accuracy,
                                      Arguments arguments = {});
  /// For arguments that must be computed.
  [[gnu::cold]] void operator()(std::string_view name, OperandRule operands, const Accuracy& accuracy,
                                Tensor (*call)(const SampleCall&));
  /// For an operator that is not in the registry.
  [[gnu::cold]] void unlisted(std::string_view name, OperandRule operands, const Accuracy& accuracy,
                              Tensor (*call)(const SampleCall&), bool has_out);
  /// Three variants, as devices have different kernels for the last axis, the first axis and all axes.
  [[gnu::cold]] void reduction(std::string_view name, const ValueRange& range, const Accuracy& accuracy,
                               Arguments arguments = {});

  const std::vector<Statement>& statements() const { return statements_; }

 private:
  std::vector<Statement> statements_;
};

/// At load it only notes `state`, which runs when a sample is first asked for.
class StatedSamples {
 public:
  explicit StatedSamples(void (*state)(Sampler&)) noexcept;

  /// Those of every file.
  static const std::vector<Statement>& all();

 private:
  void (*state_)(Sampler&);
  const StatedSamples* next_;
};

/// The statement's sample, calling through the registry unless it has a call of its own.
[[gnu::cold]] registry::Sample bind(const Statement& statement, const registry::OperatorInfo& info);

/// Passes `small` operands of the case's shape for the required parameters, which must all be tensors. The accuracy
/// is `each_rounded` if the operator's primitives are all elementwise, and otherwise `cancelling`.
[[gnu::cold]] registry::Sample default_sample(const registry::OperatorInfo& info);

}  // namespace onefold::sampling
