#pragma once

#include <memory>
#include <string>

namespace onefold::cuda {

struct Nvrtc;

/// Turns CUDA C++ into what the driver loads, with NVRTC.
class Compiler {
 public:
  /// `architecture` is 90 for compute capability 9.0. It takes the newest NVRTC that has not dropped it, or throws.
  explicit Compiler(int architecture);

  /// The newest major version of CUDA that is not known to have dropped the architecture.
  int newest_toolkit() const { return newest_toolkit_; }

  /// Machine code, or PTX if the device is newer than NVRTC.
  std::string image_of(const std::string& code) const;

 private:
  void choose(int major_version, int architecture);
  std::string compile(const std::string& code) const;

  int newest_toolkit_;
  std::shared_ptr<const Nvrtc> nvrtc_;
  bool is_native_ = false;
  std::string architecture_option_;
  std::string identity_;  ///< All that an image depends on, but for the code.
};

}  // namespace onefold::cuda
