#include "backends/gpu/cuda/context.h"

namespace onefold::cuda {
namespace {

thread_local const StreamScope::State* innermost_scope = nullptr;

Handle primary_context(int device) {
  Handle context = nullptr;
  check_status(driver().DevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
  return context;
}

}  // namespace

Context::Context(int device, std::size_t most_cached)
    : handle_(primary_context(device)), memory_(handle_, most_cached) {
  const ContextScope scope(handle_);
  default_queue_ = std::make_shared<Queue>(handle_, nullptr);
}

const std::shared_ptr<Queue>& Context::current_queue() const {
  for (const StreamScope::State* scope = innermost_scope; scope != nullptr; scope = scope->outer) {
    if (&scope->context == this) return scope->queue;
  }
  return default_queue_;
}

Stream Context::stream_for(std::span<const std::byte* const> addresses) {
  const std::shared_ptr<Queue>& queue = current_queue();
  memory_.use(addresses, queue);
  return queue->stream();
}

Status Context::wait() const noexcept {
  const ContextScope scope(handle_);
  return driver().CtxSynchronize();
}

StreamScope::State::State(const Context& context, std::optional<Stream> given)
    : context(context), outer(innermost_scope) {
  constexpr unsigned non_blocking = 1;
  constexpr std::uintptr_t per_thread_stream = 2;
  const ContextScope scope(context.handle());
  Stream stream = given.value_or(nullptr);
  if (given) {
    check(reinterpret_cast<std::uintptr_t>(stream) != per_thread_stream, ErrorKind::value,
          "the stream must be the same for every thread, got CUDA's per-thread default stream");
    Handle owner = nullptr;
    check_status(driver().StreamGetCtx(stream, &owner), "cuStreamGetCtx");
    check(owner == context.handle(), ErrorKind::value, "the stream must be of the device's primary context");
  } else {
    check_status(driver().StreamCreate(&stream, non_blocking), "cuStreamCreate");
    owned.reset(stream);
  }
  const bool is_default = id_of(stream) == context.default_queue()->id();
  queue = is_default ? context.default_queue() : std::make_shared<Queue>(context.handle(), stream);
  innermost_scope = this;
}

StreamScope::State::~State() {
  innermost_scope = outer;
  const ContextScope scope(context.handle());
  if (queue != context.default_queue()) queue->close();
  owned.reset();
}

}  // namespace onefold::cuda
