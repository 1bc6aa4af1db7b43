#pragma once

#include <string_view>

#include "compiler/ir/kernel.h"

namespace onefold {

/// Breaks kernels into launches. Each kind of processor has its own, and they share the staging of reductions.
class Scheduler {
 public:
  /// Takes any kernel, and returns the name of the schedule that it chose.
  virtual std::string_view add(Kernel kernel) = 0;
  /// Takes a kernel that reduces over its last axis at most.
  virtual void launch(Kernel kernel) = 0;

  /// Room in `Launch::workspace`. Returns the offset, in elements.
  std::int64_t reserve(std::int64_t count, DType dtype);
  std::int64_t workspace_bytes() const { return workspace_bytes_; }

 protected:
  ~Scheduler() = default;

  /// Runs each round of reductions as two stages: one writes partial results for fixed chunks of a reduced
  /// `axis`, and the other combines them and does the work that is one element to a row. If `axis` is the last but one,
  /// the partial results are accumulated in memory.
  void add_in_stages(const Kernel& kernel, int axis, std::int64_t chunk);

 private:
  std::int64_t workspace_bytes_ = 0;
};

/// Merges the axes that every access steps through evenly, and drops those of extent 1.
void coalesce(Kernel& kernel);
void move_to_end(Kernel& kernel, int axis);
/// How many results each reduction has.
std::int64_t kept_size(const Kernel& kernel);

}  // namespace onefold
