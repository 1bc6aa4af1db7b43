#include "runtime/loop_step.h"

#include <atomic>

#include "compiler/ir/cost.h"
#include "compiler/ir/loop.h"
#include "core/allocator.h"
#include "runtime/parallel.h"
#include "runtime/sequence.h"

namespace onefold {
namespace {

constexpr double cost_of_a_round = 0x1p31;  // for each thread: some tens of milliseconds

/// A *task* is a position on the parallel axes. It takes a *turn* for each position on the others, in order.
class LoopStep final : public Executable {
 public:
  LoopStep(const Loop& loop, Device device, const Backend& backend)
      : loop_(loop),
        form_(*loop.form),
        device_(device),
        cost_(cost_of(loop)),
        tasks_(form_.tiling.counts()),
        turns_(tasks_) {
    for (int axis = 0; axis < tasks_.size(); ++axis) (form_.is_parallel(axis) ? turns_ : tasks_)[axis] = 1;
    for (const Argument& x : loop.operands) add_place(x);
    for (const Argument& x : loop.results) add_place(x);
    const std::vector<BufferFacts> facts(places_.size() + loop.results.size());
    const auto compiled = [&](const StepList& list) {
      return list.steps.empty() ? Sequence() : Sequence(list, facts, device, backend);
    };
    filling_ = compiled(*loop.filling);
    for (const std::shared_ptr<const LoopBody>& given : loop.bodies) {
      Body& body = bodies_.emplace_back(compiled(given->work), compiled(given->saving));
      std::int64_t end = std::max(body.work.arena_bytes(), body.saving.arena_bytes());
      for (const std::int64_t bytes : given->spare_bytes) {
        end = round_up(end, Allocation::alignment);
        body.spare_offsets.push_back(bytes == 0 ? absent : std::exchange(end, end + bytes));
      }
      arena_bytes_ = std::max(arena_bytes_, end);
    }
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    fill(buffers);
    run_round(buffers, {0, tasks_.product()}, {0, turns_.product()}, threads());
  }

  void run_in_rounds(std::byte* const* buffers, std::byte* /*workspace*/,
                     const std::function<void()>& between) const override {
    fill(buffers);
    const int team = threads();
    const std::int64_t tasks = tasks_.product();
    const std::int64_t turns = turns_.product();
    const double cost_of_a_turn = std::max(static_cast<double>(cost_) / static_cast<double>(tasks * turns), 1.0);
    const std::int64_t turns_at_once = static_cast<std::int64_t>(cost_of_a_round / cost_of_a_turn) + 1;
    const std::int64_t tasks_at_once = team * ceil_div(turns_at_once, turns);
    for (std::int64_t task = 0; task < tasks; task += tasks_at_once) {
      for (std::int64_t turn = 0; turn < turns; turn += turns_at_once) {
        if (task > 0 || turn > 0) between();
        run_round(buffers, {task, std::min(task + tasks_at_once, tasks)}, {turn, std::min(turn + turns_at_once, turns)},
                  team);
      }
    }
  }

  bool waits() const override {
    return filling_.waits() ||
           std::ranges::any_of(bodies_, [](const Body& body) { return body.work.waits() || body.saving.waits(); });
  }

  std::function<void()> guard() const override {
    if (device_.is_cpu()) return nullptr;
    return [this] {
      filling_.run_guards();
      for (const Body& body : bodies_) {
        body.saving.run_guards();
        body.work.run_guards();
      }
    };
  }

  KernelReport report(const BufferNamer& name) const override {
    KernelReport report{.schedule = "loop", .code = heading_of(loop_, name)};
    const auto list = [&](const Sequence& steps) {
      for (const KernelReport& step : steps.report(names_within(loop_))) {
        report.code += text("- ", step.schedule, ", on ", step.path, '\n', step.code);
        report.path = step.path;
      }
    };
    list(filling_);
    for (std::size_t i = 0; i < bodies_.size(); ++i) {
      report.code += text("for each of ", heading_of(form_.bodies[i]), ":\n");
      list(bodies_[i].saving);
      list(bodies_[i].work);
    }
    return report;
  }

 private:
  struct Range {
    std::int64_t begin, end;
  };

  /// Where the parts of an argument start, in bytes.
  struct Place {
    int buffer;
    std::int64_t offset;
    Dims strides;  ///< From tile to tile, on each axis of the space.
  };

  struct Body {
    Sequence work;
    Sequence saving;
    std::vector<std::int64_t> spare_offsets;  ///< For each result: in the arena, or `absent`.
  };

  void add_place(const Argument& x) {
    const TileAxes& axes = form_.input_axes(static_cast<int>(places_.size()));
    Place place{x.buffer, x.layout.offset * size_of(x.dtype), Dims::filled(tasks_.size(), 0)};
    for (int axis = 0; axis < x.layout.shape.size(); ++axis) {
      if (axes[axis] != untiled)
        place.strides[axes[axis]] += form_.tiling.sizes[axes[axis]] * x.layout.strides[axis] * size_of(x.dtype);
    }
    places_.push_back(place);
  }

  /// Where most threads would get no task, the tiles run in turn and the threads share each step instead.
  int threads() const {
    const int threads = device_.is_cpu() ? threads_for(cost_) : 1;
    const std::int64_t tasks = tasks_.product();
    return 4 * tasks <= threads ? 1 : static_cast<int>(std::min<std::int64_t>(threads, tasks));
  }

  void fill(std::byte* const* buffers) const {
    std::vector<std::byte*> addresses(places_.size());
    for (const Place& result : std::span(places_).last(form_.result_count()))
      addresses.push_back(buffers[result.buffer] + result.offset);
    filling_.run(addresses);
  }

  void run_round(std::byte* const* buffers, Range tasks, Range turns, int team) const {
    // From the end, where a triangle has its longest rows, so that the threads finish together.
    std::atomic<std::int64_t> left = tasks.end;
    const auto work = [&](std::int64_t /*begin*/, std::int64_t /*end*/) {
      const Allocation arena = arena_bytes_ == 0 ? Allocation() : Allocation(arena_bytes_, device_);
      std::vector<std::byte*> addresses;
      for (std::int64_t task = --left; task >= tasks.begin; task = --left) {
        const Dims of_task = unravel(task, tasks_);
        for (std::int64_t turn = turns.begin; turn < turns.end; ++turn) {
          Dims position = unravel(turn, turns_);
          for (int axis = 0; axis < position.size(); ++axis) position[axis] += of_task[axis];
          run_tile(position, buffers, arena.data(), addresses);
        }
      }
    };
    parallel_for(team, team, std::cref(work));
  }

  void run_tile(const Dims& position, std::byte* const* buffers, std::byte* arena,
                std::vector<std::byte*>& addresses) const {
    const std::optional<TileKind> kind = form_.tiling.tile_at(position);
    if (!kind) return;
    const Body& body = bodies_[form_.body_for(*kind)];
    const int first_carried = form_.operand_count();
    const int results = form_.result_count();
    addresses.clear();
    for (const auto& [buffer, offset, strides] : places_)
      addresses.push_back(buffer == Access::no_buffer ? nullptr : buffers[buffer] + offset + dot(position, strides));
    for (int i = 0; i < results; ++i) {
      const std::int64_t spare = body.spare_offsets[i];
      addresses.push_back(spare == absent ? addresses[first_carried + i] : arena + spare);
    }
    body.saving.run_within(addresses, arena);
    addresses.resize(places_.size() + results);
    std::swap_ranges(addresses.end() - results, addresses.end(), addresses.begin() + first_carried);
    body.work.run_within(addresses, arena);
  }

  Loop loop_;
  const TileLoop& form_;
  Device device_;
  std::int64_t cost_;
  Dims tasks_;  ///< The count of tiles on each parallel axis, and 1 on the others.
  Dims turns_;  ///< The other way round.
  std::vector<Place> places_;
  Sequence filling_;
  std::vector<Body> bodies_;
  std::int64_t arena_bytes_ = 0;  ///< Of each thread.
};

}  // namespace

std::unique_ptr<Executable> compile_loop(const Loop& loop, Device device, const Backend& backend) {
  return std::make_unique<LoopStep>(loop, device, backend);
}

}  // namespace onefold
