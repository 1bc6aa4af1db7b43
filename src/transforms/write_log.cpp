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

/// The spans do not overlap.
using LatestWrites = std::map<ByteSpan, WriteLog::Time>;

/// The first that overlaps `span`, if any does.
LatestWrites::iterator first_near(LatestWrites& latest, const ByteSpan& span) {
  const auto next = latest.lower_bound({span.device, span.begin, 0});
  return next != latest.begin() && std::prev(next)->first.overlaps(span) ? std::prev(next) : next;
}

void note_write(LatestWrites& latest, const ByteSpan& span, WriteLog::Time time) {
  if (span.begin == span.end) return;
  for (auto write = first_near(latest, span); write != latest.end() && write->first.overlaps(span);) {
    const auto [older, then] = *write;
    write = latest.erase(write);
    if (older.begin < span.begin) latest[{span.device, older.begin, span.begin}] = then;
    if (span.end < older.end) latest[{span.device, span.end, older.end}] = then;
  }
  latest[span] = time;
}

struct Writes {
  ForkSafeMutex mutex;
  LatestWrites latest;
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

bool WriteLog::is_on() { return readers > 0; }

void WriteLog::note_writes(std::span<const Tensor> tensors) {
  if (readers == 0) return;
  const std::lock_guard lock(writes().mutex);
  if (readers == 0) return;
  for (const Tensor& tensor : tensors) note_write(writes().latest, ByteSpan::of(tensor), ++time_now);
}

WriteLog::Time WriteLog::now() { return time_now; }

bool WriteLog::any_written_since(Time time, std::span<const Tensor> tensors) {
  if (time == now()) return false;
  const std::lock_guard lock(writes().mutex);
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    const ByteSpan span = ByteSpan::of(tensor);
    LatestWrites& latest = writes().latest;
    for (auto write = first_near(latest, span); write != latest.end() && write->first.overlaps(span); ++write) {
      if (write->second > time) return true;
    }
    return false;
  });
}

}  // namespace onefold
