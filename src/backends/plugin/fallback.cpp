#include "backends/plugin/fallback.h"

#include <atomic>
#include <cstring>

#include "core/allocator.h"

namespace onefold {
namespace {

std::atomic<bool> is_strict = false;

struct Ledger {
  std::mutex mutex;
  std::vector<HostFallback> entries;
};

/// Never destroyed, since other threads may outlive `main`.
Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

void count(const HostFallback& entry) {
  const auto identity = [](const HostFallback& x) {
    return std::tie(x.device, x.operator_name, x.primitive, x.reason);
  };
  const std::lock_guard lock(ledger().mutex);
  std::vector<HostFallback>& entries = ledger().entries;
  const auto known = std::ranges::find(entries, identity(entry), identity);
  ++(known != entries.end() ? *known : entries.emplace_back(entry)).count;
}

}  // namespace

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

namespace plugin {
namespace {

/// The host's copy of an argument, from its lowest element to its highest.
class Mirror {
 public:
  Mirror(const PluginDevice& device, const Argument& x, const Memory& memory, bool reads)
      : device_(device), first_(memory.address_of(x)), origin_(first_) {
    if (x.is_number) return;
    const auto [first, last] = Layout{x.layout.shape, x.layout.strides}.span();
    first_ += first * size_of(x.dtype);
    bytes_ = (last - first + 1) * size_of(x.dtype);
    copy_ = Allocation(bytes_);
    origin_ = copy_.data() - first * size_of(x.dtype);
    if (reads) device.download(copy_.data(), first_, bytes_);
  }

  std::byte* origin() const { return origin_; }
  void write_back() const { device_.upload(first_, copy_.data(), bytes_); }

 private:
  const PluginDevice& device_;
  std::byte* first_;
  std::byte* origin_;
  std::size_t bytes_ = 0;
  Allocation copy_;
};

Sequence compile_for_cpu(const Call& call) {
  const Argument& result = call.outputs[0];
  Dag dag;
  Node node{.primitive = call.primitive, .type = {result.dtype, result.layout.shape}, .attributes = call.attributes};
  std::vector<Layout> inputs;
  for (const Argument& x : call.inputs) {
    node.operands.push_back(
        dag.add({.kind = Node::Kind::input, .type = {x.dtype, x.layout.shape}, .attributes = {std::ssize(inputs)}}));
    inputs.push_back({x.layout.shape, x.layout.strides});
  }
  dag.outputs = {dag.add(std::move(node))};
  const auto callee = std::make_shared<const Callee>(Callee{.definition = std::make_shared<const Dag>(std::move(dag))});
  const Layout output{result.layout.shape, result.layout.strides};
  return {fuse(legalize(callee, {&result.dtype, 1}, cpu_backend().capabilities()), inputs, {&output, 1}),
          std::vector<BufferFacts>(inputs.size() + 1), Device()};
}

}  // namespace

std::byte* Memory::address_of(const Argument& x) const {
  if (x.buffer == Access::no_buffer) return reinterpret_cast<std::byte*>(const_cast<Bits*>(&x.constant));
  return (x.buffer == workspace_buffer ? workspace : buffers[x.buffer]) + x.layout.offset * size_of(x.dtype);
}

Fallback::Fallback(const PluginDevice& device, const OnHost& work, const std::string& operator_name)
    : device_(device),
      call_(work.call),
      entry_{device.name(), operator_name, request_for(call_).name, work.reason},
      steps_(compile_for_cpu(call_)) {}

std::string Fallback::description() const {
  return text(entry_.device, " leaves ", entry_.primitive, " to the host: ", entry_.reason);
}

void Fallback::refuse_if_strict() const {
  blaming(entry_.operator_name, [&] {
    if (strict_mode()) fail(ErrorKind::state, "strict mode allows no host fallback, but ", description());
  });
}

void Fallback::run(const Memory& memory) const {
  // The gaps of a strided output go back as they came, so no other thread may write there meanwhile.
  const auto lock = device_.exclusive();
  std::vector<Mirror> mirrors;
  std::vector<std::byte*> addresses;
  for (const Argument& x : call_.inputs) addresses.push_back(mirrors.emplace_back(device_, x, memory, true).origin());
  const Mirror result(device_, call_.outputs[0], memory, !call_.outputs[0].layout.is_contiguous());
  addresses.push_back(result.origin());
  steps_.run(addresses);
  result.write_back();
  count(entry_);
}

void verify(const PluginDevice& device, const Verification& verification, const Memory& memory) {
  const auto& [check, values, holds] = verification;
  const Mirror flags(device, holds, memory, true);
  Dims position = Dims::filled(holds.layout.shape.size(), 0);
  do {
    if (flags.origin()[dot(position, holds.layout.strides)] != std::byte{0}) continue;
    Argument culprit = values;
    culprit.layout = {.offset = values.layout.offset + dot(position, values.layout.strides)};
    Bits bits = 0;
    std::memcpy(&bits, Mirror(device, culprit, memory, true).origin(), size_of(values.dtype));
    check.report(bits);
  } while (advance(position, holds.layout.shape));
}

}  // namespace plugin
}  // namespace onefold
