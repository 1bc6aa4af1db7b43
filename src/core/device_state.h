#pragma once

#include <cstddef>
#include <string>

#include "core/block_cache.h"
#include "onefold/device.h"

namespace onefold {

/// A device's memory and its queue of work, which runs in order. Any thread may use it. It is never destroyed.
///
/// Its addresses need not be ones that the host can read, but arithmetic on them must work within a block.
class DeviceState {
 public:
  /// At most `most_cached` bytes are held for reuse.
  DeviceState(std::string name, std::size_t most_cached);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;

  const std::string& name() const { return name_; }
  virtual bool has(DType /*dtype*/) const { return true; }

  /// `size` is a `BlockCache::block_size`. Throws if memory has run out even with the cache emptied.
  virtual std::byte* take(std::size_t size) const;
  /// Work that is still queued may use the block: later work comes after it.
  virtual void give_back(std::byte* block, std::size_t size) const { cache_.put(block, size); }
  virtual std::size_t cached_bytes() const { return cache_.bytes(); }
  virtual void release_cached() const { cache_.clear(); }

  /// Returns once `from` may change.
  virtual void upload(std::byte* to, const void* from, std::size_t bytes) const = 0;
  /// Returns once `to` holds the result of all work so far.
  virtual void download(void* to, const std::byte* from, std::size_t bytes) const = 0;
  /// Throws, once, the first error that the work so far has met.
  virtual void synchronize() const = 0;

 protected:
  ~DeviceState() = default;

  /// Aligned to `Allocation::alignment`, or null if memory has run out.
  virtual std::byte* allocate(std::size_t size) const = 0;
  /// It must not throw, and must wait for queued work if the device needs that.
  virtual void free(std::byte* block) const = 0;

  BlockCache& cache() const { return cache_; }

 private:
  std::string name_;
  mutable BlockCache cache_;
};

const DeviceState& host_device();

}  // namespace onefold
