#include "backends/host_trip.h"

#include "backends/fallback_ledger.h"

namespace onefold {
namespace {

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
        entry_{device.name(), step.blamed.name, "lapack", "LAPACK runs only on the CPU"},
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

  bool waits() const override { return true; }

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
