#include "backends/devices.h"

#include <charconv>
#include <map>

#include "backends/gpu/cuda/device.h"
#include "backends/gpu/opencl/device.h"
#include "core/fork.h"
#include "onefold/settings.h"

namespace onefold {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::vector<DeviceFamily> families{opencl::family(), cuda::family()};
  std::map<std::string, const Accelerator*> opened;
};

/// Never destroyed, like the devices.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

std::string device_name(std::string_view kind, int index) {
  return index == 0 ? std::string(kind) : text(kind, ':', index);
}

void add_device_family(DeviceFamily family) {
  const std::lock_guard lock(registry().mutex);
  std::vector<DeviceFamily>& families = registry().families;
  check(family.kind != "cpu" && std::ranges::count(families, family.kind, &DeviceFamily::kind) == 0, ErrorKind::value,
        "a device is already named '", family.kind, "'");
  families.push_back(std::move(family));
}

Device::Device(std::string_view name) {
  if (name == "cpu") return;
  const std::string_view kind = name.substr(0, name.find(':'));
  int index = 0;
  const auto [end, error] = std::from_chars(name.begin() + std::min(kind.size() + 1, name.size()), name.end(), index);
  const bool is_well_formed = kind == name || (error == std::errc() && end == name.end());
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  const auto family = std::ranges::find(all.families, kind, &DeviceFamily::kind);
  if (family == all.families.end() || !is_well_formed) {
    std::string kinds = "cpu";
    for (const DeviceFamily& known : all.families) kinds += ", " + known.kind;
    fail(ErrorKind::value, "the device must be one of ", kinds, ", got '", name, "'");
  }
  const std::string full_name = device_name(kind, index);
  if (!all.opened.contains(full_name)) {
    all.opened[full_name] = blaming(kind, [&] {
      const int count = family->count();
      check(index >= 0 && index < count, ErrorKind::value, "there is no device ", index, " among the ", count, " here");
      return family->open(index);
    });
  }
  state_ = all.opened[full_name];
}

std::vector<std::string> devices() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> names{"cpu"};
  for (const DeviceFamily& family : registry().families) {
    try {
      for (int index = 0, count = family.count(); index < count; ++index)
        names.push_back(device_name(family.kind, index));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): asking for the device by name says what is missing
    }
  }
  return names;
}

}  // namespace onefold
