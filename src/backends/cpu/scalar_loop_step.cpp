#include "backends/cpu/scalar_loop_step.h"

#include "compiler/ir/control_flow.h"

namespace onefold {
namespace {

constexpr std::int64_t cost_of_a_round = 1 << 20;  // a millisecond or so

class ScalarLoopStep final : public Executable {
 public:
  ScalarLoopStep(const ControlFlow& step, CompiledProgram compiled)
      : code_(step.code), launch_(code_->scalar->launch), compiled_(std::move(compiled)) {}

  void run(std::byte* const* buffers, std::byte* workspace) const override {
    run_in_rounds(buffers, workspace, nullptr);
  }

  void run_in_rounds(std::byte* const* buffers, std::byte* /*workspace*/,
                     const std::function<void()>& between) const override {
    const std::vector<Check>& checks = code_->scalar->checks;
    const int guard = launch_.program.guard;
    const std::int64_t rows_at_once = ceil_div(cost_of_a_round, launch_.cost);
    for (std::int64_t row = 0; row < launch_.rows(); row += rows_at_once) {
      if (row > 0 && between) between();
      SmallVector<Cursor, 16> cursors;
      for (const auto& [buffer, offset, strides] : launch_.accesses)
        cursors.push_back({reinterpret_cast<std::intptr_t>(buffers[buffer]) + offset + row * strides[0], strides[0]});
      if (guard != absent && *reinterpret_cast<const std::uint8_t*>(cursors[guard].address) == 0) return;
      SmallVector<Fault, 4> faults(checks.size());
      compiled_.routine->run(
          {std::min(rows_at_once, launch_.rows() - row), 1, launch_.parameters.data(), cursors.data(), faults.data()});
      for (std::size_t i = 0; i < checks.size(); ++i) {
        if (faults[i].happened) checks[i].report(faults[i].value);
      }
    }
  }

  KernelReport report(const BufferNamer& name) const override {
    const Flow& form = code_->form;
    return {name_of(form.kind), std::string(compiled_.path), to_string(launch_, name)};
  }

 private:
  std::shared_ptr<const FlowCode> code_;
  const Launch& launch_;
  CompiledProgram compiled_;
};

}  // namespace

std::unique_ptr<Executable> compile_scalar_loop(const ControlFlow& step,
                                                const std::function<CompiledProgram(const Program&)>& compile) {
  return std::make_unique<ScalarLoopStep>(step, compile(step.code->scalar->launch.program));
}

}  // namespace onefold
