#pragma once

#include "backends/plugin/device.h"

namespace onefold::plugin {

std::unique_ptr<Executable> call_step(const PluginDevice& device, const Call& call,
                                      std::span<const BufferFacts> buffers);
std::unique_ptr<Executable> kernel_step(const PluginDevice& device, const Kernel& kernel,
                                        std::span<const BufferFacts> buffers);

}  // namespace onefold::plugin
