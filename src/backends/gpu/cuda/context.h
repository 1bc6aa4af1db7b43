#pragma once

#include "backends/gpu/cuda/memory.h"

namespace onefold::cuda {

/// A device's primary context, which other libraries in the process share, and what is kept in it. Never destroyed.
class Context {
 public:
  Context(int device, std::size_t most_cached);

  Handle handle() const { return handle_; }
  Memory& memory() { return memory_; }
  const std::shared_ptr<Queue>& default_queue() const { return default_queue_; }
  /// This thread's.
  const std::shared_ptr<Queue>& current_queue() const;

  /// The stream on which to queue work on these addresses. The context must be current.
  Stream stream_for(std::span<const std::byte* const> addresses);
  /// Waits for every stream.
  Status wait() const noexcept;

 private:
  Handle handle_;
  Memory memory_;
  std::shared_ptr<Queue> default_queue_;
};

struct StreamScope::State {
  /// With no `given` stream, it makes one.
  State(const Context& context, std::optional<Stream> given);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  const Context& context;
  std::unique_ptr<CUstream_st, decltype(Driver::StreamDestroy)> owned{nullptr, driver().StreamDestroy};
  std::shared_ptr<Queue> queue;
  const State* outer;
};

}  // namespace onefold::cuda
