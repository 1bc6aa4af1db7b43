// Loading plug-ins, and what devices leave to the host.

#include "onefold/plugins.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace onefold::python {

void bind_plugins(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<HostFallback>(module, "HostFallback",
                           "Work that ran on the host: what a plug-in could not do, or LAPACK's for any other device.")
      .def_ro("device", &HostFallback::device)
      .def_ro("operator_name", &HostFallback::operator_name, "What was called.")
      .def_ro("primitive", &HostFallback::primitive, "The part of it that fell back.")
      .def_ro("reason", &HostFallback::reason)
      .def_ro("count", &HostFallback::count)
      .def("__repr__", [](const HostFallback& x) {
        return text('<', x.operator_name, " on ", x.device, ": ", x.count, " x ", x.primitive, " on the host, as ",
                    x.reason, '>');
      });
  module.def(
      "load_plugin", [](const std::filesystem::path& path) { return load_plugin(path).name(); }, "path"_a,
      "Loads a device plug-in, and returns the name of its first device. Loading it again does no more.");
  module.def("host_fallbacks", host_fallbacks, "Those since the last reset, the most frequent first.");
  module.def("reset_host_fallbacks", reset_host_fallbacks, "Empties the list that host_fallbacks() gives.");
  module.def("strict_mode", strict_mode,
             "Whether a call that would fall back to the host raises RuntimeError instead.");
  module.def("set_strict_mode", set_strict_mode, "strict"_a, "Turns strict mode on or off, for all threads.");
}

}  // namespace onefold::python
