#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

namespace onefold {

using Key = std::vector<std::int64_t>;

struct KeyHash {
  std::size_t operator()(const Key& key) const {
    std::uint64_t hash = key.size();
    for (const std::int64_t word : key) hash = (hash << 5 | hash >> 59) * 0x9e3779b97f4a7c15U + word;
    return hash;
  }
};

template <class T>
using KeyMap = std::unordered_map<Key, T, KeyHash>;

/// Holds the most recently used entries, at most `capacity` of them. It compares whole keys, and takes no lock.
template <class T>
class BoundedCache {
 public:
  explicit BoundedCache(std::size_t capacity) : capacity_(capacity) {}

  /// The result is valid until the next call.
  T* find(const Key& key) {
    if (const auto hit = recent_.find(key); hit != recent_.end()) return &hit->second;
    auto old = older_.extract(key);
    return old.empty() ? nullptr : &insert(key, std::move(old.mapped()));
  }

  T& insert(const Key& key, T value) {
    if (recent_.size() >= capacity_ / 2) older_ = std::exchange(recent_, {});
    return recent_.insert_or_assign(key, std::move(value)).first->second;
  }

 private:
  std::size_t capacity_;
  KeyMap<T> recent_;
  KeyMap<T> older_;
};

}  // namespace onefold
