#pragma once

#include <functional>
#include <map>

#include "onefold/plugin.h"
#include "onefold/plugins.h"
#include "support.h"

namespace onefold::testing {

struct SeenTensor {
  int dtype;
  Dims shape;
  bool contiguous;
  bool on_host;
};

struct SeenCall {
  std::string name;
  std::vector<SeenTensor> tensors;  ///< The inputs and then the outputs that are there.
  std::vector<std::int64_t> attributes;
};

struct Routine {
  std::function<OnefoldReason(const OnefoldCall&)> supports;
  std::function<void(const OnefoldCall&)> run;
};

/// A plug-in that a test puts together. It records what it is given, and has the sample do its primitives, with any
/// strides and ranks. Its addresses are the host's.
struct Mock {
  /// It has a name of its own, and lasts as long as its device.
  static Mock& make();

  /// Through a copy of the shim library of its own.
  Device load();
  /// Whether that copy stayed loaded.
  bool is_mapped = false;

  int count(const std::string& name) const;

  std::string name;
  OnefoldPlugin table{};
  std::function<void(OnefoldLimits&)> limit = [](OnefoldLimits& /*limits*/) {};
  std::map<std::string, Routine> composites;
  std::function<OnefoldReason(const OnefoldCall&)> decline = [](const OnefoldCall& /*call*/) { return nullptr; };
  std::string failing;  ///< The function or the call that returns an error.
  std::size_t capacity = SIZE_MAX;

  std::vector<SeenCall> seen;
  std::map<void*, std::size_t> blocks;
  int live_kernels = 0;
  int launches = 0;

 private:
  std::vector<const char*> composite_names_;
};

Device sample();

Dims shape_of(const OnefoldTensor& x);

/// Runs `function` on the CPU and on `device`, and compares the results.
void expect_as_on_cpu(Device device, const Function& function, const Tensors& inputs, double tolerance = 0);

/// Strict mode is on, and no fallback has been counted.
class Strictly : public ::testing::Test {
 protected:
  void SetUp() override {
    reset_host_fallbacks();
    set_strict_mode(true);
  }
  void TearDown() override { set_strict_mode(false); }
};

}  // namespace onefold::testing
