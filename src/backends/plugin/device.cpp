#include "backends/plugin/device.h"

#include <iostream>
#include <utility>

#include "backends/host_trip.h"
#include "backends/plugin/adapt.h"
#include "backends/plugin/steps.h"

namespace onefold::plugin {
namespace {

/// The device whose plug-in this thread is inside.
thread_local const PluginDevice* called_device = nullptr;

}  // namespace

void release_cached_of_caller() {
  if (called_device != nullptr) called_device->release_cached();
}

PluginDevice::PluginDevice(std::string name, const OnefoldPlugin& table, void* handle, const OnefoldLimits& limits)
    : Accelerator(std::move(name), limits.cached_bytes), table_(table), handle_(handle), limits_(limits) {
  if (limits_.max_rank == 0) limits_.max_rank = max_rank;
  for (const char* const* composite = table.composites; composite != nullptr && *composite != nullptr; ++composite) {
    composites_.insert(*composite);
  }
}

template <class Function, class... Arguments>
Refusal PluginDevice::attempt(Function* function, Arguments... arguments) const {
  const std::lock_guard lock(mutex_);
  const PluginDevice* const outer = std::exchange(called_device, this);
  const OnefoldReason reason = function(handle_, arguments...);
  called_device = outer;
  return reason != nullptr ? Refusal(reason) : std::nullopt;
}

template <class Function, class... Arguments>
void PluginDevice::perform(std::string_view what, Function* function, Arguments... arguments) const {
  if (const Refusal error = attempt(function, arguments...)) {
    fail(ErrorKind::state, "the plug-in ", name(), " failed in ", what, ": ", *error);
  }
}

std::byte* PluginDevice::allocate(std::size_t size) const {
  const std::lock_guard lock(mutex_);
  return static_cast<std::byte*>(table_.allocate(handle_, size));
}

void PluginDevice::free(std::byte* block) const {
  const std::lock_guard lock(mutex_);
  table_.free(handle_, block);
}

void PluginDevice::upload(std::byte* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) perform("upload", table_.upload, to, from, bytes);
}

void PluginDevice::download(void* to, const std::byte* from, std::size_t bytes) const {
  if (bytes > 0) perform("download", table_.download, to, from, bytes);
}

void PluginDevice::synchronize() const { perform("synchronize", table_.synchronize); }

Refusal PluginDevice::ask(const Request& request) const {
  Refusal refusal = attempt(table_.supports, CallView(request).get());
  return refusal || table_.run != nullptr ? refusal : "it has no function `run`";
}

void PluginDevice::run(const Request& request, std::span<void* const> addresses) const {
  perform(request.name, table_.run, CallView(request, addresses).get());
}

bool PluginDevice::takes(const Call& call) const {
  const Refusal refusal = refusal_of(*this, call);
  if (refusal && !call.composite.empty()) {
    const std::string line =
        text("onefold: ", name(), " declines ", call.composite, ", which is decomposed: ", *refusal, '\n');
    const std::lock_guard lock(mutex_);
    if (logged_.insert(line).second) std::cerr << line;
  }
  return !refusal;
}

bool PluginDevice::takes(const Kernel& kernel) const {
  const auto suits = [&](const Instruction& x) { return has(x.dtype) && !x.is(Primitive::require); };
  return kernel.extents.size() <= limits_.max_rank && std::ranges::all_of(kernel.code, suits) &&
         !attempt(table_.supports_kernel, KernelView(kernel, limits_.min_rank).get());
}

std::shared_ptr<void> PluginDevice::compile_kernel(const KernelView& kernel) const {
  void* compiled = nullptr;
  perform("compile_kernel", table_.compile_kernel, kernel.get(), &compiled);
  return {compiled, [this](void* unused) {
            const std::lock_guard lock(mutex_);
            table_.release_kernel(handle_, unused);
          }};
}

void PluginDevice::launch_kernel(void* compiled, void* const* buffers) const {
  perform("launch_kernel", table_.launch_kernel, compiled, buffers);
}

std::unique_ptr<Executable> PluginDevice::compile(const Step& step, std::span<const BufferFacts> buffers) const {
  if (const auto* lapack = std::get_if<Lapack>(&step)) return lapack_on_host(*this, *lapack, buffers);
  const auto* kernel = std::get_if<Kernel>(&step);
  return kernel != nullptr ? kernel_step(*this, *kernel, buffers) : call_step(*this, std::get<Call>(step), buffers);
}

}  // namespace onefold::plugin
