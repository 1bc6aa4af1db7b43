#include "backends/gpu/cuda/toolkit.h"

#include <cstdlib>
#include <mutex>

#include "backends/gpu/cuda/driver.h"

namespace onefold::cuda {
namespace {

struct WheelFolders {
  std::mutex mutex;
  std::vector<std::string> paths;
};

WheelFolders& wheel_folders() {
  static auto* const instance = new WheelFolders;
  return *instance;
}

}  // namespace

void add_wheel_folder(const std::string& path) {
  const std::lock_guard lock(wheel_folders().mutex);
  wheel_folders().paths.push_back(path);
}

int driver_major_version() {
  int version = 0;
  check_status(driver().DriverGetVersion(&version), "cuDriverGetVersion");
  return version / 1000;
}

SharedLibrary toolkit_library(const std::string& name, int major_version) {
  const std::string file = text("lib", name, ".so.", major_version);
  const char* chosen = std::getenv("CUDA_HOME");
  const std::string home = chosen != nullptr && *chosen != '\0' ? chosen : "/usr/local/cuda";
  std::vector<std::string> places{file, text(home, "/lib64/", file), text(home, "/lib/", file)};
  const std::lock_guard lock(wheel_folders().mutex);
  for (const std::string& wheels : wheel_folders().paths) {
    // From CUDA 13 on, the wheels share a folder.
    for (const std::string& folder : {text("cu", major_version), name, "cuda_" + name})
      places.push_back(text(wheels, '/', folder, "/lib/", file));
  }
  return {file, places};
}

}  // namespace onefold::cuda
