#include "backends/gpu/cuda/device.h"

#include <climits>
#include <cstring>

#include "backends/gpu/cuda/blas.h"
#include "backends/gpu/cuda/compiler.h"
#include "backends/gpu/gpu.h"

namespace onefold::cuda {
namespace {

constexpr gpu::Target every_gpu{
    .dialect = gpu::Dialect::cuda, .most_group_size = 1024, .most_argument_bytes = 4096, .has_float64 = true};

int device_count() {
  int count = 0;
  check_status(driver().Init(0), "cuInit");
  check_status(driver().DeviceGetCount(&count), "cuDeviceGetCount");
  return count;
}

int architecture_of(int device) {
  constexpr int major_attribute = 75;
  constexpr int minor_attribute = 76;
  int major = 0;
  int minor = 0;
  check_status(driver().DeviceGetAttribute(&major, major_attribute, device), "cuDeviceGetAttribute");
  check_status(driver().DeviceGetAttribute(&minor, minor_attribute, device), "cuDeviceGetAttribute");
  return 10 * major + minor;
}

std::size_t memory_of(int device) {
  std::size_t bytes = 0;
  check_status(driver().DeviceTotalMem(&bytes, device), "cuDeviceTotalMem");
  return bytes;
}

class Function final : public gpu::Function {
 public:
  Function(Context& context, const std::string& image, int group_size) : context_(context), group_size_(group_size) {
    const ContextScope scope(context.handle());
    check_status(driver().ModuleLoadData(&module_, image.c_str()), "cuModuleLoadData");
    const Status status = driver().ModuleGetFunction(&function_, module_, gpu::kernel_name);
    if (status != Driver::success) driver().ModuleUnload(module_);
    check_status(status, "cuModuleGetFunction");
  }
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() override {
    const ContextScope scope(context_.handle());
    context_.wait();
    driver().ModuleUnload(module_);
  }

  void launch(std::int64_t groups, std::span<std::byte* const> pointers,
              std::span<const std::byte> table) const override {
    if (groups == 0) return;
    check(groups <= INT_MAX, ErrorKind::shape, "a CUDA kernel may have at most ", INT_MAX, " blocks, got ", groups);
    alignas(std::uint64_t) std::array<std::byte, every_gpu.most_argument_bytes> arguments;
    std::size_t size = pointers.size_bytes() + table.size();
    check(size <= arguments.size(), ErrorKind::value, "a CUDA kernel may take at most ", arguments.size(),
          " bytes of arguments, got ", size);
    std::ranges::copy(table, std::ranges::copy(std::as_bytes(pointers), arguments.begin()).out);
    // The markers are CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END.
    std::array<void*, 5> extra{reinterpret_cast<void*>(1), arguments.data(), reinterpret_cast<void*>(2), &size,
                               nullptr};
    const ContextScope scope(context_.handle());
    check_status(driver().LaunchKernel(function_, groups, 1, 1, group_size_, 1, 1, 0, context_.stream_for(pointers),
                                       nullptr, extra.data()),
                 "cuLaunchKernel");
  }

 private:
  Context& context_;
  int group_size_;
  Handle module_ = nullptr;
  Handle function_ = nullptr;
};

class CudaDevice final : public gpu::Gpu {
 public:
  // `Memory` does the caching.
  CudaDevice(int ordinal, int device)
      : Gpu(device_name("cuda", ordinal), 0, every_gpu),
        ordinal_(ordinal),
        architecture_(architecture_of(device)),
        compiler_(architecture_),
        context_(device, memory_of(device) / 2) {}

  int ordinal() const { return ordinal_; }
  Context& context() const { return context_; }

  Capabilities capabilities() const override {
    Capabilities result = Gpu::capabilities();
    result.bfloat16_matmul = architecture_ >= 80;  // cuBLAS refuses it on some earlier ones
    return result;
  }

  std::byte* take(std::size_t size) const override {
    const ContextScope scope(context_.handle());
    std::byte* block = context_.memory().reuse(size, context_.current_queue());
    return block != nullptr ? block : Gpu::take(size);
  }

  void give_back(std::byte* block, std::size_t /*size*/) const override { context_.memory().give_back(block); }
  std::size_t cached_bytes() const override { return context_.memory().cached_bytes(); }
  void release_cached() const override { context_.memory().release_cached(); }

  void upload(std::byte* to, const void* from, std::size_t bytes) const override {
    copy(to, [&](Stream stream) { return driver().MemcpyHtoDAsync(to, from, bytes, stream); });
  }

  void download(void* to, const std::byte* from, std::size_t bytes) const override {
    copy(from, [&](Stream stream) { return driver().MemcpyDtoHAsync(to, from, bytes, stream); });
  }

 private:
  template <class Start>
  void copy(const std::byte* address, const Start& start) const {
    const ContextScope scope(context_.handle());
    Stream stream = context_.stream_for({&address, 1});
    check_status(start(stream), "cuMemcpy");
    check_status(driver().StreamSynchronize(stream), "cuStreamSynchronize");
  }

  std::byte* allocate(std::size_t size) const override { return context_.memory().allocate(size); }
  void free(std::byte* block) const override { context_.memory().free(block); }
  void wait() const override { check_status(context_.wait(), "cuCtxSynchronize"); }

  std::shared_ptr<const gpu::Function> build(const std::string& code, int group_size) const override {
    return std::make_shared<const Function>(context_, compiler_.image_of(code), group_size);
  }

  std::unique_ptr<Executable> library_matmul(const Matmul& matmul) const override { return blas_.compile(matmul); }

  int ordinal_;
  int architecture_;
  Compiler compiler_;
  mutable Context context_;
  mutable Blas blas_{context_, compiler_.newest_toolkit()};
};

Context& context_of(Device device) {
  const auto* gpu = dynamic_cast<const CudaDevice*>(&device.state());
  check(gpu != nullptr, ErrorKind::value, "the device must be a CUDA device, got ", device);
  return gpu->context();
}

std::unique_ptr<StreamScope::State> enter(Device device, std::optional<Stream> stream) {
  return blaming("StreamScope", [&] { return std::make_unique<StreamScope::State>(context_of(device), stream); });
}

}  // namespace

DeviceFamily family() {
  return {"cuda", device_count, [](int ordinal) {
            int device = 0;
            check_status(driver().DeviceGet(&device, ordinal), "cuDeviceGet");
            return new CudaDevice(ordinal, device);
          }};
}

std::optional<int> ordinal(Device device) {
  const auto* gpu = dynamic_cast<const CudaDevice*>(&device.state());
  return gpu != nullptr ? std::optional(gpu->ordinal()) : std::nullopt;
}

Stream current_stream(Device device) {
  return blaming("current_stream", [&] { return context_of(device).current_queue()->stream(); });
}

void as_current(Device device, const std::function<void()>& work) {
  const ContextScope scope(blaming("as_current", [&] { return context_of(device).handle(); }));
  work();
}

StreamScope::StreamScope(Device device) : state_(enter(device, std::nullopt)) {}
StreamScope::StreamScope(Device device, Stream stream) : state_(enter(device, stream)) {}
StreamScope::~StreamScope() = default;

void hand_over(const Tensor& x, std::optional<Stream> consumer) {
  blaming("hand_over", [&] {
    Context& context = context_of(x.device());
    const ContextScope scope(context.handle());
    const auto* address = static_cast<const std::byte*>(x.data());
    // For borrowed memory, whose users are not known.
    if (consumer && id_of(*consumer) != context.current_queue()->id()) context.current_queue()->precede(*consumer);
    // The default stream is never destroyed, so it can be followed like any other user.
    if (consumer && id_of(*consumer) == context.default_queue()->id()) {
      context.memory().use({&address, 1}, context.default_queue());
    } else {
      context.memory().lend(address, consumer);
    }
  });
}

Tensor take_over(void* data, const Dims& shape, DType dtype, BorrowOptions options) {
  const Device device = options.device;
  const auto* gpu = dynamic_cast<const CudaDevice*>(&device.state());
  options.release = [gpu, release = std::move(options.release)] {
    if (gpu != nullptr) gpu->context().wait();
    if (release) release();
  };
  Tensor borrowed = Tensor::borrow(data, shape, dtype, std::move(options));
  blaming("take_over", [&] { context_of(device); });
  return borrowed;
}

}  // namespace onefold::cuda
