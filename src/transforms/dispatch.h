#pragma once

#include "graph/trace.h"
#include "onefold/transforms.h"
#include "transforms/operator_state.h"

namespace onefold {

class Tape;
struct Region;

/// One of the traces and tapes under way on this thread.
struct Recording {
  Trace* trace = nullptr;  ///< The innermost so far.
  Tape* tape = nullptr;    ///< Null where the trace begins.
  const Recording* outer = nullptr;
};

/// Every call comes through here: it runs or joins the trace, and the tapes that watch its inputs record it.
void dispatch(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
              std::span<Tensor> outputs);

/// Has the tapes that watch the inputs record a call that was made out of their sight.
void show_to_tapes(const OperatorState& op, std::span<const Tensor> inputs, Attributes attributes,
                   std::span<const Tensor> results);

/// While recording, gives `x` a new value, which has `values` in the region. They have its dtype, and that shape.
void write_region(const Tensor& x, const Region& region, const Tensor& values);

/// Handles of their own, since a write while recording replaces the value behind the caller's.
Tensors snapshots(std::span<const Tensor> tensors);

/// Links a view made while recording with its source.
void note_view(const Tensor& source, const Tensor& view);

/// Where a call on these tensors runs. Within a trace, that is the trace's device.
inline Device device_of_call(std::span<const Tensor> inputs, std::span<const Tensor> outputs = {}) {
  const std::optional<Device> device = open_traces() > 0 ? std::nullopt : common_device(outputs, common_device(inputs));
  return device ? *device : default_device();
}

/// Traces this thread's calls while it lives. Tapes that began outside it see none of them.
class TraceScope {
 public:
  TraceScope(std::span<const Tensor> arguments, Device device);
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope();

  Trace& trace() { return trace_; }

 private:
  DeviceScope device_;
  Trace trace_;
  Recording recording_;
};

/// Shows this thread's calls to `tape` while it lives.
class TapeScope {
 public:
  explicit TapeScope(Tape& tape);
  TapeScope(const TapeScope&) = delete;
  TapeScope& operator=(const TapeScope&) = delete;
  ~TapeScope();

 private:
  Recording recording_;
};

}  // namespace onefold
