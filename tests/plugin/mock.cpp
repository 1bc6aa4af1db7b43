#include "mock.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>

namespace onefold::testing {
namespace {

Mock* opening = nullptr;

/// The sample's addresses are disguised, so a leak checker would take its cached blocks for lost.
struct EmptiesTheSamplesCache : ::testing::Environment {
  void TearDown() override { release_cached_memory(sample()); }
};
[[maybe_unused]] const auto* const environment = ::testing::AddGlobalTestEnvironment(new EmptiesTheSamplesCache);

Mock& self(void* device) { return *static_cast<Mock*>(device); }
OnefoldReason outcome(void* device, std::string_view what) {
  return self(device).failing == what ? "the chip is on fire" : nullptr;
}

const OnefoldPlugin& sample_table() {
  static const auto entry =
      reinterpret_cast<decltype(&onefold_plugin)>(dlsym(dlopen(SAMPLE_PATH, RTLD_NOW), "onefold_plugin"));
  return *entry(nullptr);
}

Dims row_major_strides(const Dims& shape) { return Tensor::allocate(shape, DType::bool_).strides(); }

/// A tensor's elements, contiguous and in the sample's memory.
class Staged {
 public:
  explicit Staged(const OnefoldTensor& x)
      : original_(x), shape_(x.rank == 0 ? Dims{1} : shape_of(x)), strides_(row_major_strides(shape_)), view_(x) {
    view_.rank = shape_.size();
    view_.shape = shape_.begin();
    view_.strides = strides_.begin();
    if (x.on_host != 0) return;
    view_.data = sample_table().allocate(nullptr, shape_.product() * width());
    for_each([&](char* staged, char* original) { sample_table().upload(nullptr, staged, original, width()); });
  }
  Staged(const Staged&) = delete;
  Staged& operator=(const Staged&) = delete;
  ~Staged() {
    if (view_.on_host == 0) sample_table().free(nullptr, view_.data);
  }

  const OnefoldTensor* view() const { return &view_; }
  void write_back() const {
    for_each([&](char* staged, char* original) { sample_table().download(nullptr, original, staged, width()); });
  }

 private:
  int width() const { return size_of(static_cast<DType>(view_.dtype)); }

  void for_each(const std::function<void(char*, char*)>& visit) const {
    for (std::int64_t i = 0; i < shape_.product(); ++i) {
      std::int64_t place = 0;
      for (int axis = 0; axis < original_.rank; ++axis)
        place += i / strides_[axis] % shape_[axis] * original_.strides[axis];
      visit(static_cast<char*>(view_.data) + i * width(), static_cast<char*>(original_.data) + place * width());
    }
  }

  OnefoldTensor original_;
  Dims shape_, strides_;
  OnefoldTensor view_;
};

void run_on_sample(OnefoldCall call) {
  std::deque<Staged> staged;
  std::vector<const OnefoldTensor*> views;
  for (const OnefoldTensor* x : std::span(call.inputs, call.input_count))
    views.push_back(staged.emplace_back(*x).view());
  views.push_back(staged.emplace_back(*call.outputs[0]).view());
  call.inputs = views.data();
  call.outputs = &views.back();
  sample_table().run(nullptr, &call);
  staged.back().write_back();
}

SeenCall record_of(const OnefoldCall& call) {
  SeenCall seen{call.name, {}, {call.attributes, call.attributes + call.attribute_count}};
  for (const auto tensors : {std::span(call.inputs, call.input_count), std::span(call.outputs, call.output_count)}) {
    for (const OnefoldTensor* x : tensors) {
      if (x == nullptr) continue;
      const Dims shape = shape_of(*x);
      seen.tensors.push_back(
          {x->dtype, shape, Dims(std::span(x->strides, x->rank)) == row_major_strides(shape), x->on_host != 0});
    }
  }
  return seen;
}

OnefoldReason open_device(std::int32_t /*index*/, OnefoldLimits* limits, void** device) {
  *device = opening;
  void* unused = nullptr;
  OnefoldLimits samples = *limits;
  sample_table().open(0, &samples, &unused);
  limits->dtypes = samples.dtypes;
  opening->limit(*limits);
  return outcome(opening, "open");
}

void* allocate(void* device, std::size_t bytes) {
  std::size_t used = bytes;
  for (const auto& [block, size] : self(device).blocks) used += size;
  if (used > self(device).capacity) return nullptr;
  return self(device).blocks.emplace(::operator new (bytes, std::align_val_t{64}), bytes).first->first;
}

void release(void* device, void* block) {
  EXPECT_EQ(self(device).blocks.erase(block), 1U);
  ::operator delete (block, std::align_val_t{64});
}

OnefoldReason transfer(void* device, const char* what, void* to, const void* from, std::size_t bytes) {
  EXPECT_GT(bytes, 0U);
  std::memcpy(to, from, bytes);
  return outcome(device, what);
}

OnefoldReason supports(void* device, const OnefoldCall* call) {
  if (call->op == ONEFOLD_OP_COMPOSITE) return self(device).composites.at(call->name).supports(*call);
  const OnefoldReason reason = self(device).decline(*call);
  return reason != nullptr ? reason : sample_table().supports(nullptr, call);
}

OnefoldReason run(void* device, const OnefoldCall* call) {
  self(device).seen.push_back(record_of(*call));
  if (const OnefoldReason error = outcome(device, call->name)) return error;
  if (call->op == ONEFOLD_OP_COMPOSITE) {
    self(device).composites.at(call->name).run(*call);
  } else {
    run_on_sample(*call);
  }
  return nullptr;
}

}  // namespace

Mock& Mock::make() {
  static auto* const all = new std::deque<Mock>;
  Mock& mock = all->emplace_back();
  mock.name = text("mock", all->size());
  mock.table = {.struct_size = sizeof(OnefoldPlugin),
                .version = ONEFOLD_PLUGIN_VERSION,
                .name = mock.name.c_str(),
                .device_count = 1,
                .open = open_device,
                .allocate = allocate,
                .free = release,
                .upload = [](void* device, void* to, const void* from,
                             std::size_t bytes) { return transfer(device, "upload", to, from, bytes); },
                .download = [](void* device, void* to, const void* from,
                               std::size_t bytes) { return transfer(device, "download", to, from, bytes); },
                .synchronize = [](void* device) { return outcome(device, "synchronize"); },
                .supports = supports,
                .run = run};
  return mock;
}

Device Mock::load() {
  for (const auto& [composite, routine] : composites) composite_names_.push_back(composite.c_str());
  composite_names_.push_back(nullptr);
  table.composites = composite_names_.data();
  opening = this;

  struct Copy {
    std::string path;
    bool& is_mapped;
    void* library = nullptr;
    ~Copy() {
      dlclose(library);
      is_mapped = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
      unlink(path.c_str());
    }
  } copy{text(::testing::TempDir(), name, '_', getpid(), ".so"), is_mapped};
  std::filesystem::copy_file(SHIM_PATH, copy.path);
  copy.library = dlopen(copy.path.c_str(), RTLD_NOW);
  *static_cast<const OnefoldPlugin**>(dlsym(copy.library, "shim_table")) = &table;
  return load_plugin(copy.path);
}

int Mock::count(const std::string& call) const {
  return static_cast<int>(std::ranges::count(seen, call, &SeenCall::name));
}

Device sample() { return load_plugin(SAMPLE_PATH); }

Dims shape_of(const OnefoldTensor& x) { return Dims(std::span(x.shape, x.rank)); }

void expect_as_on_cpu(Device device, const Function& function, const Tensors& inputs, double tolerance) {
  Tensors moved;
  for (const Tensor& x : inputs) moved.push_back(x.is_number() ? x : to_device(x, device));
  const Tensors want = function(inputs);
  const DeviceScope scope(device);
  const Tensors got = function(moved);
  ASSERT_EQ(got.size(), want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    SCOPED_TRACE(text("result ", i));
    EXPECT_EQ(got[i].device(), device);
    EXPECT_EQ(got[i].shape(), want[i].shape());
    EXPECT_EQ(got[i].dtype(), want[i].dtype());
    expect_near(got[i], want[i].to_vector<double>(), tolerance);
  }
}

}  // namespace onefold::testing
