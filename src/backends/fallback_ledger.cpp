#include "backends/fallback_ledger.h"

#include <algorithm>
#include <atomic>
#include <tuple>

#include "core/fork.h"
#include "onefold/error.h"

namespace onefold {
namespace {

std::atomic<bool> is_strict = false;
thread_local int strict_scopes = 0;

struct Ledger {
  ForkSafeMutex mutex;
  std::vector<HostFallback> entries;
};

/// Never destroyed, since other threads may outlive `main`.
Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

}  // namespace

void count_fallback(const HostFallback& entry) {
  const auto identity = [](const HostFallback& x) {
    return std::tie(x.device, x.operator_name, x.primitive, x.reason);
  };
  const std::lock_guard lock(ledger().mutex);
  std::vector<HostFallback>& entries = ledger().entries;
  const auto known = std::ranges::find(entries, identity(entry), identity);
  ++(known != entries.end() ? *known : entries.emplace_back(entry)).count;
}

std::vector<HostFallback> host_fallbacks() {
  const std::lock_guard lock(ledger().mutex);
  std::vector<HostFallback> entries = ledger().entries;
  std::ranges::stable_sort(entries, std::greater(), &HostFallback::count);
  return entries;
}

void reset_host_fallbacks() {
  const std::lock_guard lock(ledger().mutex);
  ledger().entries.clear();
}

bool strict_mode() { return is_strict; }
void set_strict_mode(bool strict) { is_strict = strict; }

StrictScope::StrictScope() { ++strict_scopes; }
StrictScope::~StrictScope() { --strict_scopes; }

std::string describe(const HostFallback& entry) {
  return text(entry.device, " leaves ", entry.primitive, " to the host: ", entry.reason);
}

void refuse_if_strict(const HostFallback& entry) {
  blaming(entry.operator_name, [&] {
    if (strict_mode() || strict_scopes > 0) {
      fail(ErrorKind::state, "strict mode allows no host fallback, but ", describe(entry));
    }
  });
}

}  // namespace onefold
