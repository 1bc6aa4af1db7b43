#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

namespace onefold {

/// Freed blocks by size, up to a cap. Fresh memory costs several times more than reused memory, on any device.
class BlockCache {
 public:
  BlockCache(std::size_t cap, std::function<void(std::byte*)> free) : cap_(cap), free_(std::move(free)) {}

  /// The size of block that serves `bytes`. There are four to each doubling, so at most a fifth of one is unused.
  static std::size_t block_size(std::size_t bytes);

  /// Null if there is none.
  std::byte* take(std::size_t size);
  /// Frees the blocks that have gone unused longest, if that is needed to stay under the cap.
  void put(std::byte* block, std::size_t size);
  void clear();
  std::size_t bytes();

  std::mutex& mutex() { return mutex_; }

 private:
  struct Bin {
    std::vector<std::byte*> blocks;
    std::size_t size = 0;
    std::uint64_t last_use = 0;
  };

  Bin& bin_for(std::size_t size);
  void shrink_to(std::size_t bytes);

  std::size_t cap_;
  std::function<void(std::byte*)> free_;
  std::mutex mutex_;
  std::array<Bin, 256> bins_;
  std::size_t bytes_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace onefold
