#include "transforms/dispatch.h"

#include "runtime/plan.h"
#include "transforms/execute.h"
#include "transforms/origin.h"
#include "transforms/tape.h"

namespace onefold {
namespace {

constexpr int deepest_nesting = 200;

thread_local const Recording* innermost = nullptr;

Trace* current_trace() { return innermost != nullptr ? innermost->trace : nullptr; }

void begin(const Recording& recording) {
  int depth = 0;
  for (const Recording* level = innermost; level != nullptr; level = level->outer) ++depth;
  check(depth < deepest_nesting, ErrorKind::trace, "composites and transforms nest more than ", deepest_nesting,
        " deep");
  innermost = &recording;
}

using Tapes = SmallVector<Tape*, 4>;

/// The tapes within the current trace that watch any of `tensors`.
Tapes tapes_watching(std::span<const Tensor> tensors) {
  Tapes tapes;
  for (const Recording* level = innermost; level != nullptr && level->tape != nullptr; level = level->outer) {
    if (std::ranges::any_of(tensors, [&](const Tensor& x) { return level->tape->watches(x); }))
      tapes.push_back(level->tape);
  }
  return tapes;
}

/// While recording, a write gives the tensor a new value and leaves its memory alone. Nothing else must see that
/// memory, but for its own views, which are then outdated. The write comes through `views` of them, which are renewed.
void check_replaceable(const Tensor& out, int views = 0) {
  if (const Origin* origin = live_origin(out)) {
    check_up_to_date(out);
    return check_replaceable(origin->base, views + 1);
  }
  const TensorState& state = out.state();
  const Trace* trace = current_trace();
  check(trace == nullptr || trace->owns(out), ErrorKind::trace,
        "inside vmap, a composite or compile, only arguments and tensors made there can be written to, and this ",
        out.dtype(), out.shape(), " tensor was captured");
  const bool is_alone =
      is_recorded(out) || (state.value.storage.use_count() == 1 + views && !state.value.storage->borrowed);
  check(is_alone && (!state.is_alias || state.aliases.use_count() == 1 + views), ErrorKind::state,
        "under grad or compile, cannot write to a ", out.dtype(), out.shape(),
        " tensor that a view, a gradient or the caller also uses: assign to a copy");
}

void replace_value(const Tensor& out, const Tensor& result) {
  TensorState& state = out.state();
  const Tensor value = primitive::cast(result, out.dtype());
  if (state.origin) {
    const auto& [start, step, shape] = state.origin->region;
    const Tensor& base = state.origin->base;
    replace_value(base, primitive::overwrite(base, primitive::reshape(value, shape), start, step));
    state.value = value_of(primitive::reshape(primitive::slice(base, start, step, shape), out.shape()));
    return note_view(base, out);
  }
  state.value = value_of(value);
  state.is_alias = false;
  if (const std::shared_ptr<Aliases> views = std::exchange(state.aliases, nullptr)) views->outdated = true;
}

void add_to_trace(Trace& trace, const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                  std::span<Tensor> results) {
  check(default_device() == trace.device(), ErrorKind::trace, op.name,
        ": a composite or compiled function runs on one device, ", trace.device(), ", and cannot make a tensor on ",
        default_device());
  if (op.primitive) {
    results[0] = op.take_blame([&] { return trace.add_primitive(*op.primitive, inputs, attributes); });
    return;
  }
  std::shared_ptr<const Callee> callee = op.callee(inputs, attributes, trace.device());
  check_output_count(*callee, results.size());
  trace.add_composite(std::move(callee), inputs, attributes, results);
}

/// Out of line, so that a plain call does not pay for its frame.
[[gnu::noinline]] void record(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                              std::span<Tensor> outputs) {
  std::ranges::for_each(inputs, check_up_to_date);
  Trace* const trace = current_trace();
  const Tapes tapes = tapes_watching(inputs);
  if (trace == nullptr && tapes.empty() && tapes_watching(outputs).empty())
    return execute(op, inputs, attributes, outputs);

  Tensor only_result;
  Tensors several_results(outputs.size() == 1 ? 0 : outputs.size());
  const std::span<Tensor> results = outputs.size() == 1 ? std::span(&only_result, 1) : std::span(several_results);
  if (trace != nullptr) {
    add_to_trace(*trace, op, inputs, attributes, results);
  } else {
    const DeviceScope scope(op.take_blame([&] { return device_of_call(inputs, outputs); }));
    execute(op, inputs, attributes, results);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) continue;
    op.take_blame([&] {
      check_output(value_of(results[i]).type, outputs[i]);
      check_replaceable(outputs[i]);
    });
  }
  if (op.primitive && is_view(*op.primitive)) note_view(inputs[0], results[0]);
  for (Tape* tape : tapes) tape->record(op, inputs, attributes, results);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) {
      outputs[i] = std::move(results[i]);
    } else {
      replace_value(outputs[i], results[i]);
    }
  }
}

}  // namespace

void dispatch(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
              std::span<Tensor> outputs) {
  if (innermost == nullptr) return execute(op, inputs, attributes, outputs);
  record(op, inputs, attributes, outputs);
}

void note_view(const Tensor& source, const Tensor& view) {
  // Other threads may hold a tensor that is not recorded, so it is left as it is, and counts as always in use.
  static const auto from_outside = std::make_shared<Aliases>();
  std::shared_ptr<Aliases>& aliases = source.state().aliases;
  const bool is_ours = is_recorded(source);
  if (is_ours && !aliases) aliases = std::make_shared<Aliases>();
  view.state().aliases = is_ours ? aliases : from_outside;
  view.state().is_alias = true;
}

Tensors snapshots(std::span<const Tensor> tensors) {
  Tensors kept;
  kept.reserve(tensors.size());
  for (const Tensor& tensor : tensors) kept.push_back(tensor.defined() ? make_tensor(value_of(tensor)) : Tensor());
  return kept;
}

bool is_recording() { return innermost != nullptr; }

bool is_recorded(const Tensor& tensor) {
  for (const Recording* level = innermost; level != nullptr; level = level->outer) {
    if (level->tape != nullptr && level->tape->watches(tensor)) return true;
  }
  return tensor.is_traced();
}

TraceScope::TraceScope(std::span<const Tensor> arguments, Device device)
    : device_(device), trace_(arguments, current_trace()), recording_{&trace_, nullptr, innermost} {
  begin(recording_);
  ++open_traces();
}

TraceScope::~TraceScope() {
  innermost = recording_.outer;
  --open_traces();
}

TapeScope::TapeScope(Tape& tape) : recording_{current_trace(), &tape, innermost} { begin(recording_); }

TapeScope::~TapeScope() { innermost = recording_.outer; }

}  // namespace onefold
