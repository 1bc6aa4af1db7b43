#include "transforms/foreign_writes.h"

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "core/fork.h"
#include "core/overlap.h"
#include "core/tensor_state.h"
#include "onefold/cuda.h"
#include "onefold/interop.h"
#include "transforms/checksum.h"
#include "transforms/write_log.h"

namespace onefold {
namespace {

constexpr int most_unchecked = 64;

/// A sealed loan on a device that has ended. That can happen anywhere, even within a call, so its kernel runs later.
struct Unchecked {
  std::weak_ptr<Storage> memory;
  Value view;  ///< Without its storage, which may be freed meanwhile.
  Tensor seal;
};

struct Loans {
  ForkSafeMutex mutex;
  /// Each has a seal if a tape may have kept the memory before it was lent.
  std::unordered_map<const Storage*, std::unordered_map<const Loan*, Tensor>> by_memory;
  std::unordered_multimap<const Storage*, Unchecked> unchecked;
};

// Spare a tape the lock while there are none.
std::atomic<int> loan_count = 0;
std::atomic<int> unchecked_count = 0;

/// Never destroyed, since a loan may outlive any static.
Loans& loans() {
  static auto* const instance = new Loans;
  return *instance;
}

/// Borrowed memory is sealed whether or not it is lent on.
bool is_listed(const Tensor& lent) { return is_shareable(lent) && !value_of(lent).storage->borrowed; }

void log_if_written(const Tensor& seal, const Tensor& view) {
  if (WriteLog::is_on() && word_in(checksum_of(view)) != word_in(seal)) WriteLog::note_writes({&view, 1});
}

void check_ended_loans() {
  while (unchecked_count > 0) {
    std::unique_lock lock(loans().mutex);
    if (loans().unchecked.empty()) return;
    auto node = loans().unchecked.extract(loans().unchecked.begin());
    --unchecked_count;
    lock.unlock();
    auto& [memory, view, seal] = node.mapped();
    view.storage = memory.lock();
    if (view.storage) log_if_written(seal, make_tensor(std::move(view)));
  }
}

}  // namespace

Loan::Loan(const Tensor& tensor) {
  check_up_to_date(tensor);
  Value value = value_of(tensor);
  value.identity = 0;
  view_ = make_tensor(std::move(value));
  if (!is_listed(view_)) return;
  if (unchecked_count >= most_unchecked) check_ended_loans();
  const std::shared_ptr<Storage>& memory = value_of(view_).storage;
  const bool may_be_kept = WriteLog::is_on() && memory.use_count() > 2;
  const Tensor seal = may_be_kept ? checksum_of(view_) : Tensor();
  const std::lock_guard lock(loans().mutex);
  loans().by_memory[memory.get()][this] = seal;
  ++loan_count;
}

Loan::~Loan() {
  if (!is_listed(view_)) return;
  Value view = value_of(view_);
  const std::shared_ptr<Storage> memory = std::move(view.storage);
  std::unique_lock lock(loans().mutex);
  const auto listed = loans().by_memory.find(memory.get());
  const Tensor seal = listed->second.extract(this).mapped();
  if (listed->second.empty()) loans().by_memory.erase(listed);
  const bool is_put_off = seal.defined() && !view_.device().is_cpu();
  if (is_put_off) {
    loans().unchecked.emplace(memory.get(), Unchecked{memory, std::move(view), seal});
    ++unchecked_count;
  }
  --loan_count;
  lock.unlock();
  if (seal.defined() && !is_put_off) log_if_written(seal, view_);
}

bool is_shareable(const Tensor& tensor) {
  return tensor.defined() && value_of(tensor).storage && !tensor.is_number() && tensor.size() > 0 &&
         (tensor.device().is_cpu() || cuda::ordinal(tensor.device()));
}

bool is_lent(const Tensor& tensor) {
  if (loan_count == 0 && unchecked_count == 0) return false;
  const Storage* memory = value_of(tensor).storage.get();
  const std::lock_guard lock(loans().mutex);
  return loans().by_memory.contains(memory) || loans().unchecked.contains(memory);
}

Tensor seal_of(const Tensor& tensor) {
  const std::shared_ptr<Storage>& memory = value_of(tensor).storage;
  return memory && (memory->borrowed || is_lent(tensor)) && is_shareable(tensor) ? checksum_of(tensor) : Tensor();
}

Audit::Audit() { check_ended_loans(); }

void Audit::announce(const Tensor& seal, const Tensor& tensor) {
  if (!seal.defined() || tensor.device().is_cpu()) return;
  const auto known = std::ranges::find(drifts_, tensor.device(), &Tensor::device);
  Tensor& drift = known != drifts_.end() ? *known : drifts_.emplace_back();
  drift = drift_from(seal, tensor, drift);
}

bool Audit::is_broken(const Tensor& seal, const Tensor& tensor) {
  if (tensor.device().is_cpu()) return differs(seal, tensor);
  if (!are_devices_intact_) are_devices_intact_ = std::ranges::none_of(drifts_, word_in);
  return !*are_devices_intact_ && differs(seal, tensor);
}

bool Audit::has_changed_on_loan(const Tensor& tensor) {
  if (loan_count == 0) return false;
  std::vector<std::pair<Tensor, Tensor>> sealed;  // copied, since a wait for a device must hold no lock
  std::unique_lock lock(loans().mutex);
  const auto listed = loans().by_memory.find(value_of(tensor).storage.get());
  if (listed == loans().by_memory.end()) return false;
  for (const auto& [loan, seal] : listed->second) {
    if (seal.defined() && ByteSpan::of(loan->view()).overlaps(ByteSpan::of(tensor)))
      sealed.emplace_back(seal, loan->view());
  }
  lock.unlock();
  return std::ranges::any_of(sealed, [&](const auto& loan) { return differs(loan.first, loan.second); });
}

bool Audit::differs(const Tensor& seal, const Tensor& tensor) {
  const Value& value = value_of(tensor);
  Key place{reinterpret_cast<std::intptr_t>(value.data), static_cast<int>(value.type.dtype)};
  place.append(value.type.shape.begin(), value.type.shape.end());
  place.append(value.strides.begin(), value.strides.end());
  Tensor& checksum = checksums_[place];
  if (!checksum.defined()) checksum = checksum_of(tensor);
  return word_in(checksum) != word_in(seal);
}

}  // namespace onefold
