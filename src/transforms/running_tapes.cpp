#include "transforms/running_tapes.h"

#include <algorithm>
#include <thread>
#include <unordered_map>

#include "onefold/interop.h"
#include "onefold/transforms.h"
#include "transforms/tape.h"

namespace onefold {
namespace {

thread_local int own_count = 0;

struct Listing {
  ForkSafeMutex mutex;
  std::unordered_map<const Tape*, std::thread::id> threads;
};

/// Never destroyed, since a daemon thread may outlive any static.
Listing& listing() {
  static auto* const instance = new Listing;
  return *instance;
}

}  // namespace

RunningTape::RunningTape(const Tape& tape) {
  if (open_traces() > 0) return;
  const std::lock_guard lock(listing().mutex);
  listing().threads.emplace(tape_ = &tape, std::this_thread::get_id());
  ++count_;
  ++own_count;
}

RunningTape::~RunningTape() {
  if (tape_ == nullptr) return;
  const std::lock_guard lock(listing().mutex);
  listing().threads.erase(tape_);
  --count_;
  --own_count;
}

bool RunningTape::is_watched_elsewhere(const Tensor& tensor) {
  if (!tensor.defined() || value_of(tensor).identity == 0 || count_ == own_count) return false;
  const std::lock_guard lock(listing().mutex);
  return std::ranges::any_of(listing().threads, [&](const auto& running) {
    return running.second != std::this_thread::get_id() && running.first->watches(tensor);
  });
}

std::unique_lock<ForkSafeMutex> RunningTape::lock_for_watching() {
  return open_traces() > 0 ? std::unique_lock<ForkSafeMutex>() : std::unique_lock(listing().mutex);
}

bool is_watched(const Tensor& tensor) {
  return RunningTape::any() && !tensor.is_traced() &&
         (is_recorded(tensor) || RunningTape::is_watched_elsewhere(tensor));
}

}  // namespace onefold
