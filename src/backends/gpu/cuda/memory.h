#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/cuda/queue.h"

namespace onefold::cuda {

/// A device's blocks, with the streams that have used each, so that no block is reused under work that is still queued.
/// Calls need the context current, but for `give_back`, `release_cached` and `free`.
class Memory {
 public:
  Memory(Handle context, std::size_t most_cached) : context_(context), most_cached_(most_cached) {}

  /// Null if memory has run out.
  std::byte* allocate(std::size_t size);
  void free(std::byte* block) noexcept;

  /// A cached block that is safe on `queue`, or null. It prefers none to one that only other streams are busy with.
  std::byte* reuse(std::size_t size, const std::shared_ptr<Queue>& queue);
  void give_back(std::byte* block);
  std::size_t cached_bytes();
  void release_cached();

  /// Call it before queuing work on these addresses. Those of borrowed memory are ignored.
  void use(std::span<const std::byte* const> addresses, const std::shared_ptr<Queue>& queue);
  /// A stream that cannot be followed is going to use the address.
  void lend(const std::byte* address, std::optional<Stream> consumer);

 private:
  struct Block {
    std::byte* start;
    std::size_t size;
    std::vector<std::shared_ptr<Queue>> users;
    bool is_lent = false;
  };

  Block* block_at(const std::byte* address);
  void free_cached();

  Handle context_;
  std::size_t most_cached_;
  std::mutex mutex_;
  std::map<const std::byte*, Block> blocks_;
  std::map<std::size_t, std::vector<Block*>> cached_;
  std::size_t cached_bytes_ = 0;
};

}  // namespace onefold::cuda
