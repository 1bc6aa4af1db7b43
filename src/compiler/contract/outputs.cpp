#include "compiler/contract/outputs.h"

#include <map>

#include "compiler/contract/reindexing.h"
#include "compiler/fuse/dead_stores.h"

namespace onefold {
namespace {

void move_into_output(StepList& list, int step, const Instruction& store, std::span<const Uses> uses) {
  const Kernel kernel = std::get<Kernel>(list.steps[step]);
  const int output = kernel.accesses[store.slot].buffer;
  const int value = store.operands[0];
  const auto is_source = [&](const Instruction& x) {
    const bool holds_value =
        x.opcode == Opcode::store ? x.operands[0] == value : &x == &kernel.code[value] && x.opcode == Opcode::load;
    return holds_value && list.buffers[kernel.accesses[x.slot].buffer].bytes > 0;
  };
  const auto source = std::ranges::find_if(kernel.code, is_source);
  if (source == kernel.code.end() || uses[output].writers.size() != 1 ||
      std::ranges::count(kernel.accesses, output, &Access::buffer) != 1) {
    return;
  }
  const Access& key = kernel.accesses[source->slot];
  if (uses[key.buffer].writers.back() > step) return;  // it is the start of an updated copy
  const std::vector<Layout> layouts =
      over_elements_of(key, list.buffers[key.buffer].bytes / size_of(store.dtype), kernel);
  if (layouts.empty()) return;
  std::map<int, Step> changed{{step, kernel.pruned([&](const Access& x) { return x.buffer != output; })}};
  for (const std::vector<int>* users : {&uses[key.buffer].writers, &uses[key.buffer].readers}) {
    for (const int user : *users) {
      if (!move_buffer(changed.try_emplace(user, list.steps[user]).first->second, key.buffer,
                       {output, layouts[store.slot]}))
        return;
    }
  }
  for (auto& [user, replacement] : changed) list.steps[user] = std::move(replacement);
}

}  // namespace

void write_outputs_directly(StepList& list, std::span<const BufferFacts> facts) {
  const std::vector<Uses> uses = uses_in(list);
  for (int output = 0; output < std::ssize(facts); ++output) {
    if (facts[output].fresh_bytes == 0 || uses[output].writers.empty()) continue;
    const int step = uses[output].writers[0];
    const auto* kernel = std::get_if<Kernel>(&list.steps[step]);
    if (kernel == nullptr) continue;
    const auto store = std::ranges::find_if(kernel->code, [&](const Instruction& x) {
      return x.opcode == Opcode::store && kernel->accesses[x.slot].buffer == output;
    });
    if (store != kernel->code.end()) move_into_output(list, step, Instruction(*store), uses);
  }
  remove_empty_kernels(list);
}

}  // namespace onefold
