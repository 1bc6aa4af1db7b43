#include "memory.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace onefold::diopi {
namespace {

constexpr std::size_t most_idle_bytes = std::size_t{256} << 20;
constexpr std::size_t most_queued_on_host = 1024;
constexpr std::size_t loan_unit = 512;

}  // namespace

std::byte* Memory::allocate(std::size_t bytes) {
  void* block = runtime_.allocate(bytes);
  if (block == nullptr && !spares_.empty()) {
    free_spares();
    block = runtime_.allocate(bytes);
  }
  if (block != nullptr) blocks_.emplace(static_cast<std::byte*>(block), bytes);
  return static_cast<std::byte*>(block);
}

void Memory::free(std::byte* block) {
  settle();
  blocks_.erase(block);
  runtime_.free(block);
}

Block Memory::block_of(const void* address) const {
  const auto* place = static_cast<const std::byte*>(address);
  const auto after = blocks_.upper_bound(place);
  if (after == blocks_.begin()) return {};
  const auto [start, bytes] = *std::prev(after);
  return place < start + bytes ? Block{start, bytes} : Block{};
}

std::byte* Memory::lend(std::size_t bytes) {
  Block block{nullptr, (bytes / loan_unit + 1) * loan_unit};
  if (const auto spare = spares_.lower_bound(block.bytes); spare != spares_.end() && spare->first <= 2 * block.bytes) {
    block = {spare->second, spare->first};
    idle_bytes_ -= block.bytes;
    spares_.erase(spare);
  } else {
    block.start = allocate(block.bytes);
  }
  if (block.start == nullptr && release_cached_ != nullptr) {
    release_cached_();
    block.start = allocate(block.bytes);
  }
  if (block.start != nullptr) lent_.push_back(block);
  return block.start;
}

std::byte* Memory::lend_on_host(std::size_t bytes) {
  return lent_on_host_.emplace_back(std::make_unique<std::byte[]>(bytes)).get();
}

void Memory::end_loans() {
  // There is one stream, so the next user of a spare comes after the work that is using it now.
  for (const Block& block : std::exchange(lent_, {})) {
    spares_.emplace(block.bytes, block.start);
    idle_bytes_ += block.bytes;
  }
  std::ranges::move(lent_on_host_, std::back_inserter(queued_on_host_));
  lent_on_host_.clear();
  if (idle_bytes_ > most_idle_bytes) free_spares();
  if (queued_on_host_.size() > most_queued_on_host) settle();
}

void Memory::free_spares() {
  idle_bytes_ = 0;
  for (const auto& [bytes, block] : std::exchange(spares_, {})) free(block);
}

void Memory::upload(void* to, const void* from, std::size_t bytes) {
  settle();
  runtime_.upload(to, from, bytes);
}

void Memory::download(void* to, const void* from, std::size_t bytes) {
  synchronize();
  runtime_.download(to, from, bytes);
}

void Memory::settle() {
  try {
    runtime_.wait();
  } catch (...) {
    if (!error_) error_ = std::current_exception();
  }
  queued_on_host_.clear();
}

void Memory::synchronize() {
  settle();
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace onefold::diopi
