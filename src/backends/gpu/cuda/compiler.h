#pragma once

#include <string>

namespace onefold::cuda {

/// Turns CUDA C++ into what the driver loads, with NVRTC.
class Compiler {
 public:
  /// `architecture` is 90 for compute capability 9.0. Throws if NVRTC is missing or has dropped that architecture.
  explicit Compiler(int architecture);

  /// Machine code, or PTX if the device is newer than NVRTC.
  std::string image_of(const std::string& code) const;

 private:
  std::string compile(const std::string& code) const;

  bool is_native_;
  std::string architecture_option_;
  std::string identity_;  ///< All that an image depends on, but for the code.
};

}  // namespace onefold::cuda
