#include "transforms/write_log.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "core/fork.h"
#include "core/overlap.h"

namespace onefold {
namespace {

std::atomic<int> readers = 0;
std::atomic<WriteLog::Time> time_now = 0;

struct Writes {
  ForkSafeMutex mutex;
  std::map<ByteSpan, WriteLog::Time> latest;
  std::multiset<WriteLog::Time> starts;  ///< Of the logs that live.
};

/// Never destroyed, since a pullback may outlive any static.
Writes& writes() {
  static auto* const instance = new Writes;
  return *instance;
}

}  // namespace

WriteLog::WriteLog() {
  const std::lock_guard lock(writes().mutex);
  ++readers;
  start_ = *writes().starts.insert(time_now);
}

WriteLog::~WriteLog() {
  auto& [mutex, latest, starts] = writes();
  const std::lock_guard lock(mutex);
  --readers;
  starts.erase(starts.find(start_));
  const Time oldest = starts.empty() ? now() : *starts.begin();
  if (oldest > start_) std::erase_if(latest, [&](const auto& write) { return write.second <= oldest; });
}

void WriteLog::note_writes(std::span<const Tensor> tensors) {
  if (readers == 0) return;
  const std::lock_guard lock(writes().mutex);
  if (readers == 0) return;
  for (const Tensor& tensor : tensors) writes().latest[ByteSpan::of(tensor)] = ++time_now;
}

WriteLog::Time WriteLog::now() { return time_now; }

bool WriteLog::any_written_since(Time time, std::span<const Tensor> tensors) {
  if (time == now()) return false;
  const std::lock_guard lock(writes().mutex);
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    const ByteSpan span = ByteSpan::of(tensor);
    return std::ranges::any_of(writes().latest,
                               [&](const auto& write) { return write.second > time && write.first.overlaps(span); });
  });
}

}  // namespace onefold
