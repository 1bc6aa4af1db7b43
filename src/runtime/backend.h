#pragma once

#include <cstddef>
#include <memory>

#include "compiler/kernel.h"
#include "compiler/legalize.h"
#include "onefold/graph.h"

namespace onefold {

using BufferNamer = std::function<std::string(int)>;

/// One step of a plan, ready to run. Several threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  /// `buffers` holds the address of each of the plan's buffers.
  virtual void run(std::byte* const* buffers, std::byte* workspace) const = 0;
  virtual std::int64_t workspace_bytes() const { return 0; }
  virtual KernelReport report(const BufferNamer& name) const = 0;
};

/// What turns steps into something that runs.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Capabilities capabilities() const = 0;
  /// `fresh_bytes` gives the size of each buffer that the plan allocates, and 0 for the caller's own.
  virtual std::unique_ptr<Executable> compile(const Step& step, std::span<const std::int64_t> fresh_bytes) const = 0;
};

/// The back ends define this. Each back end lives as long as the process.
const Backend& current_backend();

}  // namespace onefold
