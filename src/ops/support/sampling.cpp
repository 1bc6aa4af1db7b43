#include "ops/support/sampling.h"

#include <utility>

#include "onefold/registry.h"

namespace onefold::sampling {
namespace {

/// Null before any static initialiser runs, so their order does not matter.
constinit const StatedSamples* newest = nullptr;

decltype(registry::Sample::operands) as_function(const OperandRule& rule) {
  if (rule.function != nullptr) return rule.function;
  return [ranges = std::vector(rule.ranges.begin(), rule.ranges.end())](const Dims& shape) {
    Operands operands;
    operands.reserve(ranges.size());
    for (const ValueRange& range : ranges) operands.push_back({shape, range});
    return operands;
  };
}

}  // namespace

Argument::Argument(const char* parameter, std::initializer_list<std::int64_t> dims) : Argument(parameter, Dims(dims)) {}

Statement& Sampler::operator()(std::string_view name, OperandRule operands, const Accuracy& accuracy,
                               Arguments arguments) {
  const std::size_t colon = name.find(':');
  Statement& statement = statements_.emplace_back();
  statement.sample.operator_name = name.substr(0, colon);
  if (colon != std::string_view::npos) statement.sample.variant = name.substr(colon + 1);
  statement.sample.operands = as_function(operands);
  statement.sample.accuracy = accuracy;
  statement.arguments = arguments;
  return statement;
}

void Sampler::operator()(std::string_view name, OperandRule operands, const Accuracy& accuracy,
                         Tensor (*call)(const SampleCall&)) {
  (*this)(name, operands, accuracy).sample.call = call;
}

void Sampler::unlisted(std::string_view name, OperandRule operands, const Accuracy& accuracy,
                       Tensor (*call)(const SampleCall&), bool has_out) {
  Statement& statement = (*this)(name, operands, accuracy);
  statement.sample.call = call;
  statement.sample.has_out = has_out;
  statement.is_listed = false;
}

void Sampler::reduction(std::string_view name, const ValueRange& range, const Accuracy& accuracy, Arguments arguments) {
  (*this)(text(name, ":last"), {range}, accuracy, arguments).arguments.emplace_back("axis", -1);
  (*this)(text(name, ":first"), {range}, accuracy, arguments).arguments.emplace_back("axis", 0);
  (*this)(text(name, ":all"), {range}, accuracy, arguments);
}

StatedSamples::StatedSamples(void (*state)(Sampler&)) noexcept : state_(state), next_(std::exchange(newest, this)) {}

const std::vector<Statement>& StatedSamples::all() {
  static const Sampler collected = [] {
    Sampler sampler;
    for (const StatedSamples* file = newest; file != nullptr; file = file->next_) file->state_(sampler);
    for (const Statement& statement : sampler.statements()) {
      const std::string& name = statement.sample.operator_name;
      check(!statement.is_listed || registry::find(name) != nullptr, ErrorKind::value, "a sample is stated for '", name,
            "', which is not in the registry; names are spelt as in Python, such as 'linalg.solve'");
    }
    return sampler;
  }();
  return collected.statements();
}

}  // namespace onefold::sampling

namespace onefold::registry {

std::vector<Sample> samples(const OperatorInfo& info) {
  std::vector<Sample> found;
  for (const sampling::Statement& statement : sampling::StatedSamples::all()) {
    if (statement.is_listed && statement.sample.operator_name == info.name)
      found.push_back(sampling::bind(statement, info));
  }
  if (found.empty()) found.push_back(sampling::default_sample(info));
  return found;
}

std::vector<Sample> unlisted_samples() {
  std::vector<Sample> found;
  for (const sampling::Statement& statement : sampling::StatedSamples::all()) {
    if (!statement.is_listed) found.push_back(statement.sample);
  }
  return found;
}

}  // namespace onefold::registry
