#include "core/long_work.h"

#include <atomic>

namespace onefold {
namespace {

std::atomic<LongWorkHook> current_hook = nullptr;
thread_local int unhooked_scopes = 0;

}  // namespace

LongWorkHook set_long_work_hook(LongWorkHook hook) { return current_hook.exchange(hook); }

WithoutLongWorkHook::WithoutLongWorkHook() { ++unhooked_scopes; }
WithoutLongWorkHook::~WithoutLongWorkHook() { --unhooked_scopes; }

void run_long(const LongWork& work) {
  const Checkpoint go_on = [](bool /*has_written*/) {};
  const LongWorkHook hook = current_hook;
  if (hook == nullptr || unhooked_scopes > 0) return work(go_on);
  hook([&](const Checkpoint& checkpoint) { work(checkpoint ? checkpoint : go_on); });
}

void wait_long(const std::function<void()>& wait) {
  run_long([&](const Checkpoint& /*checkpoint*/) { wait(); });
}

}  // namespace onefold
