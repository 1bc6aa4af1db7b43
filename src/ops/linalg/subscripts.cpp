#include "ops/linalg/subscripts.h"

#include <map>
#include <string>

#include "ops/support/shapes.h"

namespace onefold::ops {
namespace {

constexpr std::string_view dots = "...";
constexpr auto nowhere = std::string::npos;

/// The subscripts of one tensor.
struct Pattern {
  std::string letters;
  std::size_t ellipsis;  ///< How many letters come before it, or `nowhere`.

  explicit Pattern(std::string_view written) : letters(written), ellipsis(written.find(dots)) {
    if (ellipsis != nowhere) letters.erase(ellipsis, dots.size());
    const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
    check(std::ranges::all_of(letters, is_letter), ErrorKind::value,
          "subscripts must be ASCII letters and at most one '...', got '", written, "'");
  }

  Dims labels(int ellipsis_rank) const {
    Dims named;
    for (const char letter : letters) named.push_back(letter);
    const auto at = static_cast<int>(ellipsis);
    return ellipsis == nowhere ? named : spliced(named, at, at, axis_range(-ellipsis_rank, 0));
  }
};

std::vector<std::string_view> split_at_commas(std::string_view list) {
  std::vector<std::string_view> parts;
  for (std::size_t comma = 0; comma != nowhere; list.remove_prefix(comma == nowhere ? 0 : comma + 1)) {
    comma = list.find(',');
    parts.push_back(list.substr(0, comma));
  }
  return parts;
}

Dims labels_of(std::string_view written, const Tensor& x) {
  const Pattern pattern(written);
  const auto unnamed = static_cast<int>(x.ndim() - std::ssize(pattern.letters));
  check(unnamed == 0 || (unnamed > 0 && pattern.ellipsis != nowhere), ErrorKind::shape,
        "subscripts must label every axis, got '", written, "' for shape ", x.shape());
  return pattern.labels(unnamed);
}

void check_agreement(const std::vector<Dims>& inputs, std::span<const Tensor> operands) {
  std::map<std::int64_t, std::pair<std::int64_t, const Tensor*>> known;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = operands[i];
    for (int axis = 0; axis < x.ndim(); ++axis) {
      const std::int64_t label = inputs[i][axis];
      const std::string name = label < 0 ? std::string(dots) : std::string(1, static_cast<char>(label));
      check(x.shape(axis) == x.shape(std::ranges::find(inputs[i], label) - inputs[i].begin()), ErrorKind::shape,
            "the sizes of a diagonal must be equal, got shape ", x.shape(), " with '", name, "' repeated");
      if (x.shape(axis) == 1) continue;
      const auto [size, first] = known.try_emplace(label, x.shape(axis), &x).first->second;
      check(size == x.shape(axis), ErrorKind::shape, "the sizes of '", name, "' must be equal or 1, got ", size,
            " and ", x.shape(axis), " in shapes ", first->shape(), " and ", x.shape());
    }
  }
}

}  // namespace

Subscripts parse_subscripts(std::string_view equation, std::span<const Tensor> operands) {
  std::string compact(equation);
  std::erase(compact, ' ');
  const std::size_t arrow = compact.find("->");
  const std::vector<std::string_view> written = split_at_commas(std::string_view(compact).substr(0, arrow));
  check(written.size() == operands.size(), ErrorKind::value, "the equation '", equation, "' needs ", written.size(),
        " operands, got ", operands.size());

  Subscripts subscripts;
  std::map<std::int64_t, int> uses;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (const std::int64_t label : subscripts.inputs.emplace_back(labels_of(written[i], operands[i]))) ++uses[label];
  }
  check_agreement(subscripts.inputs, operands);

  if (arrow == nowhere) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) subscripts.output.push_back(label);
    }
    return subscripts;
  }
  const auto ellipsis_rank = static_cast<int>(std::distance(uses.begin(), uses.lower_bound(0)));
  subscripts.output = Pattern(std::string_view(compact).substr(arrow + 2)).labels(ellipsis_rank);
  for (const std::int64_t label : subscripts.output) {
    check(uses.erase(label) == 1, ErrorKind::value,
          "a label of the output must occur once there, and in an operand, got '", static_cast<char>(label), "' in '",
          equation, "'");
  }
  return subscripts;
}

}  // namespace onefold::ops
