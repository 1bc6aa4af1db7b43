#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/hash_index.h"
#include "core/small_vector.h"

namespace onefold {

using Key = SmallVector<std::int64_t, 12>;

/// A map that only grows. An insertion moves the entries.
template <class T>
class KeyMap {
 public:
  using Entry = std::pair<Key, T>;

  std::size_t size() const { return entries_.size(); }
  Entry* find(const Key& key) { return find(key, hash_of(key)); }

  T& operator[](const Key& key) {
    const std::uint64_t hash = hash_of(key);
    if (Entry* known = find(key, hash)) return known->second;
    if (entries_.empty()) entries_.reserve(4);
    entries_.emplace_back(key, T());
    index_.insert(hash, static_cast<int>(entries_.size()) - 1);
    return entries_.back().second;
  }

 private:
  static std::uint64_t hash_of(const Key& key) { return mixed_all(key.size(), key); }

  Entry* find(const Key& key, std::uint64_t hash) {
    const int position = index_.find(hash, [&](int i) { return entries_[i].first == key; });
    return position == HashIndex::none ? nullptr : &entries_[position];
  }

  std::vector<Entry> entries_;
  HashIndex index_;
};

/// Holds the most recently used entries, at most `capacity` of them. It compares whole keys, and takes no lock.
template <class T>
class BoundedCache {
 public:
  explicit BoundedCache(std::size_t capacity) : capacity_(capacity) {}

  /// Takes the entries that a call drops, for a caller that must not free them under its lock.
  using Dropped = KeyMap<T>;

  /// The result is valid until the next call.
  T* find(const Key& key, Dropped* dropped = nullptr) {
    if (auto* hit = recent_.find(key)) return &hit->second;
    auto* old = older_.find(key);
    if (old == nullptr) return nullptr;
    auto [own_key, value] = std::move(*old);  // which leaves an empty key
    return &insert(own_key, std::move(value), dropped);
  }

  T& insert(const Key& key, T value, Dropped* dropped = nullptr) {
    if (recent_.size() >= capacity_ / 2) {
      // Freeing a value may run the user's code, which must find the cache whole.
      Dropped oldest = std::exchange(older_, std::exchange(recent_, {}));
      if (dropped != nullptr) *dropped = std::move(oldest);
    }
    return recent_[key] = std::move(value);
  }

 private:
  std::size_t capacity_;
  KeyMap<T> recent_;
  KeyMap<T> older_;
};

}  // namespace onefold
