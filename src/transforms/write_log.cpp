#include "transforms/write_log.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "core/fork.h"
#include "core/overlap.h"

namespace onefold {
namespace {

std::atomic<int> readers = 0;
std::atomic<WriteLog::Time> time_now = 0;

struct Writes {
  ForkSafeMutex mutex;
  std::map<ByteSpan, WriteLog::Time> latest;
};

/// Never destroyed, since a pullback may outlive any static.
Writes& writes() {
  static auto* const instance = new Writes;
  return *instance;
}

}  // namespace

WriteLog::WriteLog() { ++readers; }

WriteLog::~WriteLog() {
  const std::lock_guard lock(writes().mutex);
  if (--readers == 0) writes().latest.clear();
}

void WriteLog::note_writes(std::span<const Tensor> tensors) {
  if (readers == 0) return;
  const std::lock_guard lock(writes().mutex);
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
