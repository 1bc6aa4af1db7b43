#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/ir/step_list.h"
#include "runtime/backend.h"

namespace onefold {

/// A group of steps that runs a stripe at a time, on the CPU. Threads share out the stripes.
class StripedStep final : public Executable {
 public:
  StripedStep(const StepList& list, const Stripes& group, std::span<const BufferFacts> buffers, const Backend& backend);

  void run(std::byte* const* buffers, std::byte* workspace) const override;
  /// The same, in rounds of some tens of milliseconds, with a call of `between` from each to the next.
  void run_in_rounds(std::byte* const* buffers, const std::function<void()>& between) const;
  /// That of the first step.
  KernelReport report(const BufferNamer& name) const override { return reports(name).front(); }
  std::vector<KernelReport> reports(const BufferNamer& name) const;

 private:
  struct Place {
    int buffer;
    bool is_local;
    std::int64_t
        bytes;  ///< The offset in the thread's arena if it is local, and else the stride from stripe to stripe.
  };

  struct Part {
    std::unique_ptr<Executable> executable;
    std::vector<Place> places;
    std::int64_t workspace = 0;
  };

  int threads() const;
  void run_stripes(std::byte* const* buffers, std::int64_t first, std::int64_t count, int threads) const;

  std::int64_t count_;
  std::size_t buffer_count_;
  std::vector<Part> parts_;
  std::int64_t arena_bytes_ = 0;
  std::int64_t cost_ = 0;  ///< Of one stripe, in additions.
};

}  // namespace onefold
