#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "backends/plugin/abi.h"
#include "runtime/backend.h"

namespace onefold::plugin {

/// Why not, or nothing for yes.
using Refusal = std::optional<std::string>;

/// One device of a plug-in. Every call into the plug-in goes through it, one at a time.
class PluginDevice final : public Accelerator, public Vendor {
 public:
  PluginDevice(std::string name, const OnefoldPlugin& table, void* handle, const OnefoldLimits& limits);

  const OnefoldLimits& limits() const { return limits_; }
  bool has(DType dtype) const override { return (limits_.dtypes & ONEFOLD_DTYPE_BIT(number_of(dtype))) != 0; }
  void upload(std::byte* to, const void* from, std::size_t bytes) const override;
  void download(void* to, const std::byte* from, std::size_t bytes) const override;
  void synchronize() const override;

  Capabilities capabilities() const override { return {.float64 = has(DType::float64), .vendor = this}; }
  std::unique_ptr<Executable> compile(const Step& step, std::span<const BufferFacts> buffers) const override;

  bool has_composite(const std::string& name) const override { return composites_.contains(name); }
  bool takes(const Call& call) const override;
  bool has_compiler() const override { return table_.compile_kernel != nullptr; }
  bool takes(const Kernel& kernel) const override;

  Refusal ask(const Request& request) const;
  void run(const Request& request, std::span<void* const> addresses) const;

  /// It is released with its last owner.
  std::shared_ptr<void> compile_kernel(const KernelView& kernel) const;
  void launch_kernel(void* compiled, void* const* buffers) const;

  /// Keeps other threads off the device while the result lives.
  std::unique_lock<std::recursive_mutex> exclusive() const { return std::unique_lock(mutex_); }

 private:
  std::byte* allocate(std::size_t size) const override;
  void free(std::byte* block) const override;

  template <class Function, class... Arguments>
  Refusal attempt(Function* function, Arguments... arguments) const;
  template <class Function, class... Arguments>
  void perform(std::string_view what, Function* function, Arguments... arguments) const;

  OnefoldPlugin table_;
  void* handle_;
  OnefoldLimits limits_;
  std::set<std::string> composites_;
  mutable std::recursive_mutex mutex_;
  mutable std::set<std::string> logged_;
};

/// `OnefoldHost::release_cached`.
void release_cached_of_caller();

}  // namespace onefold::plugin
