#include "compiler/ir/step_list.h"

namespace onefold {
namespace {

std::string to_string(const Step& step, const BufferNamer& name) {
  const auto* kernel = std::get_if<Kernel>(&step);
  if (kernel == nullptr) {
    const auto [kind, code] = describe(step, name);
    return text(kind, ":\n  ", code);
  }
  Dims axes;
  for (int axis = 0; axis < kernel->reduced.size(); ++axis) {
    if (kernel->reduced[axis] != 0) axes.push_back(axis);
  }
  return text("kernel over ", kernel->extents, axes.empty() ? "" : text(", reducing axes ", axes), ":\n",
              listing(*kernel, name));
}

}  // namespace

bool writes_to_caller(const Step& step, std::span<const BufferFacts> facts) {
  bool found = false;
  for_each_buffer(step, [&](int buffer, bool writes) {
    found |= writes && buffer < std::ssize(facts) && facts[buffer].fresh_bytes == 0;
  });
  return found;
}

std::vector<std::pair<int, int>> live_ranges(const StepList& list) {
  std::vector<std::pair<int, int>> ranges(list.buffers.size(), {absent, absent});
  for (int step = 0; step < std::ssize(list.steps); ++step) {
    for_each_buffer(list.steps[step], [&](int buffer, bool /*writes*/) {
      if (ranges[buffer].first == absent) ranges[buffer].first = step;
      ranges[buffer].second = step;
    });
  }
  return ranges;
}

std::string BufferNames::operator()(int buffer) const {
  const int output = buffer - inputs - numbers;
  if (buffer < inputs) return text("in", buffer);
  if (output < 0) return text("number", buffer - inputs);
  return output < outputs ? text("out", output) : text("tmp", output - outputs);
}

std::string to_string(const StepList& list, const BufferNamer& name) {
  std::string result;
  for (int i = 0; i < std::ssize(list.steps); ++i) result += text("step ", i, ", ", to_string(list.steps[i], name));
  return result;
}

}  // namespace onefold
