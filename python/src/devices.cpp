// Which device a new tensor goes to, and the functions that take a device alone.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <filesystem>

#include "arguments.h"
#include "onefold/cuda.h"
#include "onefold/settings.h"

namespace onefold::python {
namespace {

using namespace nb::literals;

/// One for each `with default_device` that this thread is in.
thread_local std::deque<DeviceScope> open_scopes;

template <class Function>
void define_on_device(nb::module_& module, const char* name, Function function, const char* doc) {
  const auto call = [=](Argument<std::optional<Device>> device) {
    return function(blaming(name, [&] { return convert(device); }).value_or(default_device()));
  };
  module.def(name, call, "device"_a = nb::none(), text(doc, " Without a device, it takes the default one.").c_str());
}

/// This does without importlib, whose search would slow every import by more than a millisecond.
void add_nvidia_wheels() {
  const nb::object encode = nb::module_::import_("os").attr("fsencode");
  for (const nb::handle entry : nb::module_::import_("sys").attr("path")) {
    if (!nb::isinstance<nb::str>(entry)) continue;
    std::error_code ignored;
    const auto folder =
        std::filesystem::absolute(std::filesystem::path(nb::bytes(encode(entry)).c_str()) / "nvidia", ignored);
    if (std::filesystem::is_directory(folder, ignored)) cuda::add_wheel_folder(folder);
  }
}

}  // namespace

Device device_beside(const Tensor& x) {
  return !x.defined() || x.is_number() || Tracing::active() ? default_device() : x.device();
}

Device device_among(Siblings siblings) {
  for (const nb::handle sibling : siblings) {
    if (is_tensor(sibling) && !unwrap(sibling).is_number()) return device_beside(unwrap(sibling));
  }
  return default_device();
}

void bind_devices(nb::module_& module, nb::module_& tracing) {
  add_nvidia_wheels();
  module.def("devices", devices, "The devices that can run operators here.");
  define_on_device(module, "synchronize", synchronize,
                   "Waits for the device's work, and raises the first error that it met.");
  define_on_device(module, "cached_memory", cached_memory, "Bytes that the device's allocator holds for reuse.");
  define_on_device(module, "release_cached_memory", release_cached_memory,
                   "Returns the bytes held for reuse to the system.");
  tracing.def("enter_device", [](Argument<Device> device) {
    open_scopes.emplace_back(blaming("default_device", [&] { return convert(device); }));
  });
  tracing.def("leave_device", [] {
    check(!open_scopes.empty(), ErrorKind::state, "default_device: it must be left on the thread that entered it");
    open_scopes.pop_back();
  });
}

}  // namespace onefold::python
