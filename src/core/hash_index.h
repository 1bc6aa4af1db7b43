#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace onefold {

/// `hash`, with one more word mixed in. Its high bits are the good ones.
constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  return ((hash << 26 | hash >> 38) ^ word) * 0x9e3779b97f4a7c15U;
}

template <class Words>
constexpr std::uint64_t mixed_all(std::uint64_t hash, const Words& words) {
  for (const auto word : words) hash = mixed(hash, word);
  return hash;
}

/// Finds items by a `mixed` hash. They lie in an array of the caller's, so an entry costs no allocation and no key.
class HashIndex {
 public:
  static constexpr int none = -1;

  /// The position with this hash for which `matches(position)`, or `none`.
  template <class Matches>
  int find(std::uint64_t hash, const Matches& matches) const {
    if (slots_.empty()) return none;
    const std::uint32_t tag = hash >> 32;
    for (std::size_t i = home_of(tag); slots_[i].position != none; i = after(i)) {
      if (slots_[i].tag == tag && matches(slots_[i].position)) return slots_[i].position;
    }
    return none;
  }

  void insert(std::uint64_t hash, int position) {
    if (2 * (count_ + 1) > slots_.size()) grow();
    put({static_cast<std::uint32_t>(hash >> 32), position});
    ++count_;
  }

 private:
  struct Slot {
    std::uint32_t tag = 0;
    int position = none;
  };

  std::size_t home_of(std::uint32_t tag) const { return tag * std::uint64_t{slots_.size()} >> 32; }
  std::size_t after(std::size_t i) const { return (i + 1) & (slots_.size() - 1); }

  void put(Slot slot) {
    std::size_t i = home_of(slot.tag);
    while (slots_[i].position != none) i = after(i);
    slots_[i] = slot;
  }

  void grow() {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(slots_.empty() ? 32 : 4 * slots_.size()))) {
      if (slot.position != none) put(slot);
    }
  }

  std::vector<Slot> slots_;  ///< A power of two, of which at most half are in use.
  std::size_t count_ = 0;
};

}  // namespace onefold
