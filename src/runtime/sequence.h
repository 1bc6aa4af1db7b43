#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/fuse.h"
#include "runtime/backend.h"

namespace onefold {

/// The steps that use a buffer.
struct Lifetime {
  int first_write = absent;
  int last_write = absent;
  int last_read = absent;
};

std::vector<Lifetime> lifetimes_of(const Fused& fused);

/// Compiled steps, with their temporaries planned into one arena.
class Sequence {
 public:
  Sequence() = default;
  /// `buffers` describes the inputs and then the outputs.
  Sequence(const Fused& fused, std::vector<BufferFacts> buffers, Device device);

  /// `addresses` holds those of the inputs and outputs. The temporaries' are appended.
  void run(std::vector<std::byte*>& addresses) const;
  std::vector<KernelReport> report(const BufferNamer& name) const;

 private:
  struct PlannedStep {
    std::unique_ptr<Executable> executable;
    std::int64_t workspace;
    std::optional<std::pair<int, int>> copied;  ///< From and to, if it only copies a buffer.
  };

  Device device_;
  std::vector<PlannedStep> steps_;
  std::vector<std::function<void()>> guards_;
  std::vector<std::int64_t> temporary_offsets_;
  std::int64_t arena_bytes_ = 0;
};

}  // namespace onefold
