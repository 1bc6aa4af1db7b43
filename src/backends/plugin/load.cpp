#include <dlfcn.h>

#include <cstring>
#include <filesystem>
#include <map>

#include "backends/devices.h"
#include "backends/plugin/device.h"
#include "core/fork.h"
#include "onefold/plugins.h"

namespace onefold {
namespace {

constexpr std::size_t default_cached_bytes = std::size_t{256} << 20;

struct CloseLibrary {
  void operator()(void* library) const { dlclose(library); }
};

/// The library's table, with NULL for whatever it is too old to have.
OnefoldPlugin table_of(void* library, const std::string& path) {
  const auto require = [&](bool holds, const auto&... rule) { check(holds, ErrorKind::state, path, ' ', rule...); };
  auto* const entry = reinterpret_cast<decltype(&onefold_plugin)>(dlsym(library, "onefold_plugin"));
  require(entry != nullptr, "is not a plug-in: it has no function onefold_plugin");
  static constexpr OnefoldHost host{sizeof(OnefoldHost), ONEFOLD_PLUGIN_VERSION, plugin::release_cached_of_caller};
  const OnefoldPlugin* given = entry(&host);
  require(given != nullptr, "gave no table for version ", host.version, " of the interface");
  OnefoldPlugin table{};
  std::memcpy(&table, given, std::min(given->struct_size, sizeof table));
  require(table.version == host.version, "is built for version ", table.version,
          " of the plug-in interface, but this library takes version ", host.version);

  const std::string_view name = table.name != nullptr ? table.name : "";
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  require(!name.empty() && std::ranges::all_of(name, is_plain),
          "must have a name of letters, digits and underscores, got '", name, "'");
  const auto require_function = [&](auto* function, const char* field) {
    require(function != nullptr, "must give the function ", field);
  };
  require_function(table.open, "open");
  require_function(table.allocate, "allocate");
  require_function(table.free, "free");
  require_function(table.upload, "upload");
  require_function(table.download, "download");
  require_function(table.synchronize, "synchronize");
  require_function(table.supports, "supports");
  if (table.compile_kernel != nullptr) {
    require_function(table.supports_kernel, "supports_kernel");
    require_function(table.launch_kernel, "launch_kernel");
    require_function(table.release_kernel, "release_kernel");
  }
  return table;
}

const Accelerator* open_device(const OnefoldPlugin& table, int index) {
  OnefoldLimits limits{
      .struct_size = sizeof(OnefoldLimits), .dtypes = UINT64_MAX, .cached_bytes = default_cached_bytes};
  void* handle = nullptr;
  if (const OnefoldReason reason = table.open(index, &limits, &handle)) {
    fail(ErrorKind::state, "the plug-in ", table.name, " cannot open device ", index, ": ", reason);
  }
  check((limits.min_rank == 0 || limits.min_rank == 1) && (limits.max_rank == 0 || limits.max_rank >= 2),
        ErrorKind::state, "the plug-in ", table.name,
        " must have a min_rank of 0 or 1, and a max_rank of 0 or at least 2, got ", limits.min_rank, " and ",
        limits.max_rank);
  return new plugin::PluginDevice(device_name(table.name, index), table, handle, limits);
}

}  // namespace

Device load_plugin(const std::string& path) {
  return blaming("load_plugin", [&] {
    static ForkSafeMutex mutex;
    static std::map<void*, std::string> names;
    const std::lock_guard lock(mutex);
    // Without a folder, the name would be looked up among the system's libraries.
    const std::filesystem::path file = std::filesystem::path(".") / path;
    std::unique_ptr<void, CloseLibrary> library(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!library) fail(ErrorKind::state, "cannot load ", path, " (", dlerror(), ")");
    if (const auto known = names.find(library.get()); known != names.end()) return Device(known->second);
    const OnefoldPlugin table = table_of(library.get(), path);
    add_device_family({.kind = table.name,
                       .count = [table] { return table.device_count; },
                       .open = [table](int index) { return open_device(table, index); }});
    names.emplace(library.release(), table.name);
    return Device(table.name);
  });
}

}  // namespace onefold
