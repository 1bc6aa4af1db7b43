#include "runtime/flow_step.h"

#include "runtime/sequence.h"

namespace onefold {
namespace {

constexpr std::int64_t cost_of_a_round = 1 << 20;  // well under a millisecond

class FlowStep final : public Executable {
 public:
  FlowStep(const ControlFlow& step, Device device, const Backend& backend)
      : step_(step),
        form_(step.code->form),
        device_(device),
        turns_at_once_(ceil_div(cost_of_a_round, cost_of_a_turn(*step.code))) {
    for (int i = 0; i < std::ssize(step.operands); ++i)
      add_place(i < form_.carry_count ? step.results[i] : step.operands[i], form_.is_sliced(i));
    for (int i = 0; i < std::ssize(step.results); ++i) add_place(step.results[i], form_.is_stacked(i));
    const std::vector<BufferFacts> facts(places_.size());
    const auto compiled = [&](const StepList& list) {
      Sequence steps = list.steps.empty() ? Sequence() : Sequence(list, facts, device, backend);
      workspace_bytes_ = std::max(workspace_bytes_, round_up(steps.arena_bytes(), Allocation::alignment));
      return steps;
    };
    for (const StepList& body : step.code->bodies) bodies_.push_back(compiled(body));
    restoring_ = compiled(step.code->restoring);
    for (int i = 0; i < form_.carry_count; ++i) {
      if (!step.code->alternates[i]) continue;
      spares_.emplace_back(i, workspace_bytes_);
      const Argument& x = step.results[i];
      workspace_bytes_ += round_up(x.layout.shape.product() * size_of(x.dtype), Allocation::alignment);
    }
  }

  void run(std::byte* const* buffers, std::byte* workspace) const override {
    run_in_rounds(buffers, workspace, nullptr);
  }

  void run_in_rounds(std::byte* const* buffers, std::byte* workspace,
                     const std::function<void()>& between) const override {
    const std::size_t first_result = step_.operands.size();
    std::vector<std::byte*> addresses;
    addresses.reserve(places_.size() + 16);
    for (const auto& [buffer, offset] : places_)
      addresses.push_back(buffer == Access::no_buffer ? nullptr : buffers[buffer] + offset);
    for (const auto& [carry, offset] : spares_) addresses[first_result + carry] = workspace + offset;

    const Sequence& body = bodies_[form_.kind == Flow::Kind::cond && is_true(addresses[0]) ? 1 : 0];
    const bool has_guard = form_.kind == Flow::Kind::while_loop;
    std::int64_t turn = 0;
    for (std::int64_t left = turns_at_once_; turn < form_.length && (!has_guard || is_true(addresses[0])); ++turn) {
      if (between && --left == 0) {
        left = turns_at_once_;
        between();
        body.run_within(addresses, workspace, between);
      } else {
        body.run_within(addresses, workspace);
      }
      addresses.resize(places_.size());
      for (const auto& [place, stride] : moves_) addresses[place] += stride;
      for (const auto& [carry, offset] : spares_) std::swap(addresses[carry], addresses[first_result + carry]);
    }
    if (turn % 2 != 0) restoring_.run_within(addresses, workspace);
  }

  std::int64_t workspace_bytes() const override { return workspace_bytes_; }

  bool waits() const override {
    return (!device_.is_cpu() && form_.has_predicate()) || restoring_.waits() ||
           std::ranges::any_of(bodies_, &Sequence::waits);
  }

  std::function<void()> guard() const override {
    if (device_.is_cpu()) return nullptr;
    return [this] {
      std::ranges::for_each(bodies_, &Sequence::run_guards);
      restoring_.run_guards();
    };
  }

  KernelReport report(const BufferNamer& name) const override {
    KernelReport report{name_of(form_.kind), device_.state().name(), heading_of(step_, name)};
    for (int i = 0; i < std::ssize(bodies_); ++i) {
      report.code += heading_of(form_, i) + ":\n";
      for (const KernelReport& step : bodies_[i].report(names_within(step_))) {
        report.code += text("- ", step.schedule, ", on ", step.path, '\n', step.code);
        report.path = step.path;
      }
    }
    return report;
  }

 private:
  /// The number of a buffer, a place or a carry, and a count of bytes.
  using Offset = std::pair<int, std::int64_t>;

  void add_place(const Argument& x, bool moves) {
    std::int64_t start = x.layout.offset;
    if (x.present && moves) {
      const auto [first, stride] = start_and_stride(form_, x.layout);
      moves_.emplace_back(places_.size(), stride * size_of(x.dtype));
      start = first;
    }
    places_.emplace_back(x.buffer, start * size_of(x.dtype));
  }

  bool is_true(const std::byte* predicate) const {
    if (device_.is_cpu()) return *predicate != std::byte{0};
    device_.state().synchronize();  // after a failed check, the predicate means nothing, and might never turn false
    std::byte value{};
    device_.state().download(&value, predicate, 1);
    return value != std::byte{0};
  }

  ControlFlow step_;
  const Flow& form_;
  Device device_;
  std::int64_t turns_at_once_;
  std::vector<Offset> places_;  ///< Where the first turn finds each input and result.
  std::vector<Offset> moves_;   ///< From turn to turn, for the places that are sliced or stacked.
  std::vector<Offset> spares_;  ///< In the workspace, for the carries that alternate.
  std::vector<Sequence> bodies_;
  Sequence restoring_;
  std::int64_t workspace_bytes_ = 0;  ///< An arena, and then the spares.
};

}  // namespace

std::unique_ptr<Executable> compile_flow(const ControlFlow& step, Device device, const Backend& backend) {
  return std::make_unique<FlowStep>(step, device, backend);
}

}  // namespace onefold
