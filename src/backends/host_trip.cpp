#include "backends/host_trip.h"

#include <atomic>

#include "core/fork.h"

namespace onefold {
namespace {

std::atomic<bool> is_strict = false;

struct Ledger {
  ForkSafeMutex mutex;
  std::vector<HostFallback> entries;
};

/// Never destroyed, since other threads may outlive `main`.
Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

/// The step over the mirrors of its operands and then of its result.
Lapack over_mirrors(Lapack step) {
  int buffer = 0;
  const auto move = [&](Operand& x) { x = {buffer++, {x.layout.shape, x.layout.strides}}; };
  std::ranges::for_each(step.operands, move);
  move(step.result);
  return step;
}

class LapackOnHost final : public Executable {
 public:
  LapackOnHost(const DeviceState& device, const Lapack& step, std::span<const BufferFacts> buffers)
      : device_(device),
        step_(step),
        entry_{device.name(), step.blamed, "lapack", "LAPACK runs only on the CPU"},
        on_cpu_(cpu_backend().compile(over_mirrors(step), {})) {
    for (const Operand& x : step.operands) on_host_.push_back(buffers[x.buffer].on_host);
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    std::vector<Mirror> mirrors;
    std::vector<std::byte*> addresses;
    const auto add = [&](const Operand& x, bool on_host, bool reads) {
      std::byte* const origin = buffers[x.buffer] + x.layout.offset * size_of(step_.dtype);
      addresses.push_back(mirrors.emplace_back(device_, origin, step_.dtype, x.layout, on_host, reads).origin());
    };
    for (std::size_t i = 0; i < on_host_.size(); ++i) add(step_.operands[i], on_host_[i], true);
    add(step_.result, false, false);
    count_fallback(entry_);
    on_cpu_->run(addresses.data(), nullptr);
    mirrors.back().write_back();
  }

  std::function<void()> guard() const override {
    return [this] { refuse_if_strict(entry_); };
  }

  KernelReport report(const BufferNamer& name) const override {
    KernelReport report = report_of(step_, plugin_path::host, name);
    report.code += text("  ", describe(entry_), '\n');
    return report;
  }

 private:
  const DeviceState& device_;
  Lapack step_;
  HostFallback entry_;
  std::unique_ptr<Executable> on_cpu_;
  std::vector<bool> on_host_;
};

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

std::string describe(const HostFallback& entry) {
  return text(entry.device, " leaves ", entry.primitive, " to the host: ", entry.reason);
}

void refuse_if_strict(const HostFallback& entry) {
  blaming(entry.operator_name, [&] {
    if (strict_mode()) fail(ErrorKind::state, "strict mode allows no host fallback, but ", describe(entry));
  });
}

Mirror::Mirror(const DeviceState& device, std::byte* origin, DType dtype, const Layout& layout, bool on_host,
               bool reads)
    : device_(device), first_(origin), origin_(origin) {
  if (on_host) return;
  const auto [first, last] = Layout{layout.shape, layout.strides}.span();
  first_ += first * size_of(dtype);
  bytes_ = (last - first + 1) * size_of(dtype);
  copy_ = Allocation(bytes_);
  origin_ = copy_.data() - first * size_of(dtype);
  if (reads) device.download(copy_.data(), first_, bytes_);
}

std::unique_ptr<Executable> lapack_on_host(const DeviceState& device, const Lapack& step,
                                           std::span<const BufferFacts> buffers) {
  return std::make_unique<LapackOnHost>(device, step, buffers);
}

}  // namespace onefold
