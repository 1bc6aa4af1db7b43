#pragma once

#include <cstdint>
#include <map>

namespace onefold {

/// Plans offsets within one block of memory, so that buffers which are not live together share space.
class ArenaPlanner {
 public:
  std::int64_t take(std::int64_t bytes);
  void give_back(std::int64_t offset, std::int64_t bytes);
  std::int64_t size() const { return size_; }

 private:
  std::map<std::int64_t, std::int64_t> gaps_;  ///< Length by offset.
  std::int64_t size_ = 0;
};

}  // namespace onefold
