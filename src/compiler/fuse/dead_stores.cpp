#include "compiler/fuse/dead_stores.h"

namespace onefold {

void remove_dead_stores(StepList& list, int first_temporary) {
  std::vector<bool> wanted(list.buffers.size());
  std::fill_n(wanted.begin(), first_temporary, true);
  for (auto step = list.steps.rbegin(); step != list.steps.rend(); ++step) {
    auto* contraction = std::get_if<Contraction>(&*step);
    if (Kernel* kernel = contraction != nullptr ? &contraction->epilogue : std::get_if<Kernel>(&*step)) {
      *kernel = kernel->pruned([&](const Access& access) { return wanted[access.buffer]; });
      if (kernel->code.empty()) *step = Kernel();
    }
    for_each_buffer(*step, [&](int buffer, bool /*writes*/) { wanted[buffer] = true; });
  }
  remove_empty_kernels(list);
}

void remove_empty_kernels(StepList& list) {
  std::erase_if(list.steps, [](const Step& step) {
    return std::holds_alternative<Kernel>(step) && std::get<Kernel>(step).code.empty();
  });
}

}  // namespace onefold
