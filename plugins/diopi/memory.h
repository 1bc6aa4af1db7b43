#pragma once

#include <cstddef>
#include <exception>
#include <map>
#include <memory>
#include <vector>

#include "vendor.h"

namespace onefold::diopi {

struct Block {
  std::byte* start;
  std::size_t bytes;
};

/// Has Onefold free the blocks that it holds for reuse. Null if it is too old for that.
using ReleaseCached = void (*)();

/// A device's memory, kept in order with its stream.
class Memory {
 public:
  Memory(Runtime& runtime, ReleaseCached release_cached) : runtime_(runtime), release_cached_(release_cached) {}

  /// Null if memory has run out.
  std::byte* allocate(std::size_t bytes);
  void free(std::byte* block);
  /// The block around `address`, or an empty one if it was not allocated here.
  Block block_of(const void* address) const;

  /// For the work of one call: later calls may get it again after `end_loans`. Null if memory has run out.
  std::byte* lend(std::size_t bytes);
  /// It lasts until the stream has been waited for after `end_loans`.
  std::byte* lend_on_host(std::size_t bytes);
  void end_loans();

  void upload(void* to, const void* from, std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes);

  /// Waits for the stream, and keeps its error for `synchronize`.
  void settle();
  void synchronize();

 private:
  using HostBlocks = std::vector<std::unique_ptr<std::byte[]>>;

  void free_spares();

  Runtime& runtime_;
  ReleaseCached release_cached_;
  std::map<std::byte*, std::size_t, std::less<>> blocks_;
  std::vector<Block> lent_;
  std::multimap<std::size_t, std::byte*> spares_;
  HostBlocks lent_on_host_;
  HostBlocks queued_on_host_;
  std::size_t idle_bytes_ = 0;  ///< In the spares.
  std::exception_ptr error_;
};

}  // namespace onefold::diopi
