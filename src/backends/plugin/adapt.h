#pragma once

#include <variant>

#include "backends/plugin/device.h"

namespace onefold::plugin {

/// The buffer of an argument that lies in the step's own workspace.
inline constexpr int workspace_buffer = -2;

/// A request that the plug-in has accepted, made once for each point of `loop`.
struct OnDevice {
  Request request;
  Dims loop;
  std::vector<Dims> loop_strides;  ///< For each input, and then each output.
};

struct OnHost {
  Call call;
  std::string reason;
};

/// A `require`, whose condition the host reads.
struct Verification {
  Check check;
  Argument values, holds;
};

/// In these, an argument `is_number` if it is one element in the host's memory.
using Action = std::variant<OnDevice, OnHost, Verification>;

struct Adapted {
  std::vector<Action> actions;
  std::int64_t workspace_bytes = 0;
};

/// Does `call` within the device's limits, and what it cannot on the host.
Adapted adapt(const PluginDevice& device, Call call, std::span<const BufferFacts> buffers);

/// Why the device does not take `call`, whose arguments are row-major and have no place yet.
Refusal refusal_of(const PluginDevice& device, const Call& call);

}  // namespace onefold::plugin
