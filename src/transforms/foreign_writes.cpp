#include "transforms/foreign_writes.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <numeric>
#include <unordered_map>

#include "core/fork.h"
#include "core/overlap.h"
#include "core/tensor_state.h"
#include "onefold/interop.h"
#include "transforms/write_log.h"

namespace onefold {
namespace {

/// The same places from the lowest up, in the fewest and longest runs, without the repeats of a broadcast.
Layout in_memory_order(const Layout& layout) {
  Dims axes = layout.shape;
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, std::greater(), [&](std::int64_t axis) { return std::abs(layout.strides[axis]); });
  Layout sorted;
  for (const std::int64_t axis : axes) {
    if (layout.strides[axis] == 0) continue;
    sorted.shape.push_back(layout.shape[axis]);
    sorted.strides.push_back(std::abs(layout.strides[axis]));
  }
  return sorted.coalesced();
}

/// Several chains, since each multiply waits for the one before it.
using Lanes = std::array<std::uint64_t, 8>;

void mix_in(Lanes& lanes, const std::byte* bytes, std::int64_t count) {
  const auto mix_word = [&](std::uint64_t& lane, std::int64_t size) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, size);
    lane = mixed(lane, word);
    bytes += size;
    count -= size;
  };
  while (count >= std::int64_t{sizeof(Lanes)}) {
    for (std::uint64_t& lane : lanes) mix_word(lane, 8);
  }
  while (count >= 8) mix_word(lanes[0], 8);
  while (count >= 2) mix_word(lanes[0], 2);
  if (count == 1) mix_word(lanes[0], 1);
}

Checksum checksum_of(const Tensor& tensor) {
  const Value& value = value_of(tensor);
  const int size = size_of(value.type.dtype);
  const std::byte* lowest = value.data + value.layout().span().first * size;
  Layout runs = in_memory_order(value.layout());
  const bool is_dense = !runs.shape.empty() && runs.strides.back() == 1;
  const std::int64_t run_bytes = size * (is_dense ? std::exchange(runs.shape.back(), 1) : 1);
  Lanes lanes{1, 2, 3, 4, 5, 6, 7, 8};
  Dims position = Dims::filled(runs.shape.size(), 0);
  do {
    mix_in(lanes, lowest + dot(position, runs.strides) * size, run_bytes);
  } while (advance(position, runs.shape));
  return mixed_all(0, lanes);
}

bool has_host_elements(const Tensor& tensor) {
  return tensor.defined() && value_of(tensor).storage && tensor.device().is_cpu() && tensor.size() > 0;
}

std::atomic<int> loan_count = 0;  ///< It spares the lock.

struct Loans {
  ForkSafeMutex mutex;
  /// Each has a seal if a tape may have kept the memory before it was lent.
  std::unordered_map<const Storage*, std::unordered_map<const Loan*, std::optional<Checksum>>> by_memory;
};

/// Never destroyed, since a loan may outlive any static.
Loans& loans() {
  static auto* const instance = new Loans;
  return *instance;
}

/// Borrowed memory is sealed whether or not it is lent on.
bool is_listed(const Tensor& lent) { return has_host_elements(lent) && !value_of(lent).storage->borrowed; }

}  // namespace

Loan::Loan(const Tensor& tensor) {
  check_up_to_date(tensor);
  Value value = value_of(tensor);
  value.identity = 0;
  view_ = make_tensor(std::move(value));
  if (!is_listed(view_)) return;
  const std::shared_ptr<Storage>& memory = value_of(view_).storage;
  const bool may_be_kept = WriteLog::is_on() && memory.use_count() > 2;
  const std::optional<Checksum> seal = may_be_kept ? std::optional(checksum_of(view_)) : std::nullopt;
  const std::lock_guard lock(loans().mutex);
  loans().by_memory[memory.get()][this] = seal;
  ++loan_count;
}

Loan::~Loan() {
  if (!is_listed(view_)) return;
  std::unique_lock lock(loans().mutex);
  const auto listed = loans().by_memory.find(value_of(view_).storage.get());
  const std::optional<Checksum> seal = listed->second.extract(this).mapped();
  if (listed->second.empty()) loans().by_memory.erase(listed);
  --loan_count;
  lock.unlock();
  if (seal && WriteLog::is_on() && checksum_of(view_) != *seal) WriteLog::note_writes({&view_, 1});
}

bool is_lent(const Tensor& tensor) {
  if (loan_count == 0) return false;
  const std::lock_guard lock(loans().mutex);
  return loans().by_memory.contains(value_of(tensor).storage.get());
}

std::optional<Checksum> seal_of(const Tensor& tensor) {
  if (!has_host_elements(tensor) || tensor.is_number()) return std::nullopt;
  return value_of(tensor).storage->borrowed || is_lent(tensor) ? std::optional(checksum_of(tensor)) : std::nullopt;
}

bool Audit::has_changed_on_loan(const Tensor& tensor) {
  if (loan_count == 0 || !has_host_elements(tensor) || tensor.is_number()) return false;
  const std::lock_guard lock(loans().mutex);
  const auto listed = loans().by_memory.find(value_of(tensor).storage.get());
  if (listed == loans().by_memory.end()) return false;
  return std::ranges::any_of(listed->second, [&](const auto& entry) {
    const auto& [loan, seal] = entry;
    return seal && ByteSpan::of(loan->view()).overlaps(ByteSpan::of(tensor)) && is_broken(*seal, loan->view());
  });
}

Checksum Audit::checksum(const Tensor& tensor) {
  const Value& value = value_of(tensor);
  Key place{reinterpret_cast<std::intptr_t>(value.data), size_of(value.type.dtype)};
  place.append(value.type.shape.begin(), value.type.shape.end());
  place.append(value.strides.begin(), value.strides.end());
  std::optional<Checksum>& known = known_[place];
  if (!known) known = checksum_of(tensor);
  return *known;
}

}  // namespace onefold
