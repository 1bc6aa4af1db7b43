// A vendor's own composites, and its compiler.

#include <cstring>
#include <future>
#include <numeric>
#include <thread>

#include "mock.h"

namespace onefold::testing {
namespace {

using Vendor = Strictly;

float* floats(const OnefoldTensor* x) { return static_cast<float*>(x->data); }
std::int64_t width_of(const OnefoldTensor* x) { return x->shape[x->rank - 1]; }

Mock& contiguous_mock() {
  Mock& mock = Mock::make();
  mock.limit = [](OnefoldLimits& limits) { limits.contiguous_only = 1; };
  return mock;
}

/// (x, cos, sin, position_ids) {conj, interleaved, has rotary_dim, ...}
const Routine halves_only_rotary{
    .supports = [](const OnefoldCall& call) -> OnefoldReason {
      if (call.attributes[1] != 0) return "it rotates halves only";
      return call.inputs[3] != nullptr || call.attributes[2] != 0 ? "it rotates whole rows in order" : nullptr;
    },
    .run =
        [](const OnefoldCall& call) {
          const std::int64_t half = width_of(call.inputs[1]);
          const std::int64_t entries = shape_of(*call.inputs[1]).product();
          for (std::int64_t pair = 0; pair < shape_of(*call.inputs[0]).product() / 2; ++pair) {
            const std::int64_t i = pair / half * 2 * half + pair % half;
            const float* x = floats(call.inputs[0]) + i;
            const float cos = floats(call.inputs[1])[pair % entries];
            const float sin = floats(call.inputs[2])[pair % entries] * (call.attributes[0] != 0 ? -1.0F : 1.0F);
            floats(call.outputs[0])[i] = x[0] * cos - x[half] * sin;
            floats(call.outputs[0])[i + half] = x[half] * cos + x[0] * sin;
          }
        }};

Tensors rotary_inputs(std::int64_t heads) {
  return {whole_numbers({heads, 3, 8}), whole_numbers({3, 4}), flip(whole_numbers({3, 4}))};
}

TEST_F(Vendor, ARotaryThatTakesHalvesOnly) {
  Mock& mock = contiguous_mock();
  mock.composites["rotary_embedding"] = halves_only_rotary;
  const Device device = mock.load();
  const auto rotation = [](bool interleaved) {
    return [=](const Tensors& in) { return Tensors{rotary_embedding(in[0], in[1], in[2], false, interleaved)}; };
  };
  expect_as_on_cpu(device, rotation(false), rotary_inputs(2));
  ASSERT_EQ(mock.seen.size(), 1U);
  EXPECT_EQ(mock.seen[0].name, "rotary_embedding");

  ::testing::internal::CaptureStderr();
  for (const std::int64_t heads : {2, 2, 5}) expect_as_on_cpu(device, rotation(true), rotary_inputs(heads));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(),
            text("onefold: ", mock.name, " declines rotary_embedding, which is decomposed: it rotates halves only\n"));
  EXPECT_EQ(mock.count("rotary_embedding"), 1);

  const DeviceScope scope(device);
  const Explanation explanation = explain(rotation(false), rotary_inputs(2));
  ASSERT_EQ(explanation.kernels.size(), 1U);
  EXPECT_EQ(explanation.kernels[0].schedule, "rotary_embedding");
  EXPECT_EQ(explanation.kernels[0].path, plugin_path::composite);
}

TEST_F(Vendor, ItsKernelIsUsedUnderGradAndCompile) {
  Mock& mock = contiguous_mock();
  mock.composites["rotary_embedding"] = halves_only_rotary;
  const Device device = mock.load();
  const auto loss = [](const Tensor& x, const Tensor& cos, const Tensor& sin) {
    return sum(square(rotary_embedding(flip(x, 1) + 1, cos, sin)));
  };
  const auto calls_in = [&](const auto& function) {
    mock.seen.clear();
    expect_as_on_cpu(
        device, [&](const Tensors& in) { return Tensors{function(in[0], in[1], in[2])}; }, rotary_inputs(2));
    return mock.count("rotary_embedding");
  };
  EXPECT_EQ(calls_in(compile(loss)), 1);
  // The gradient of a rotation is the rotation back.
  EXPECT_EQ(calls_in(grad(loss)), 2);
  EXPECT_EQ(calls_in(compile(grad(loss))), 2);
  EXPECT_GE(calls_in(grad(compile(loss))), 2);
}

TEST_F(Vendor, NeverTakesTheBackwardOfATracedFunctionByItsName) {
  Mock& mock = contiguous_mock();
  mock.composites["silu_backward"] = {[](const OnefoldCall& /*call*/) { return nullptr; }, [](const OnefoldCall&) {}};
  const auto work = [](const Tensors& in) {
    const auto square = [](const Tensors& x) { return Tensors{x[0] * x[0]}; };
    const Graph own = trace(square, in, {.name = "silu", .composite = true});
    return Tensors{grad([&](const Tensor& x) { return sum(own(Tensors{x})[0]); })(in[0])};
  };
  expect_as_on_cpu(mock.load(), work, {whole_numbers({4})});
  EXPECT_EQ(mock.count("silu_backward"), 0);
}

TEST_F(Vendor, AUsersCompositeWithABuiltInNameRunsItsOwnBody) {
  Mock& mock = contiguous_mock();
  const Routine idle{[](const OnefoldCall& /*call*/) { return nullptr; }, [](const OnefoldCall& /*call*/) {}};
  for (const char* name : {"silu", "silu_backward", "vector_norm", "variance"}) mock.composites[name] = idle;
  const Device device = mock.load();
  const auto square = [](const Tensor& x) { return x * x; };
  static const Composite lasting("silu", square);
  const auto rule = [](const Tensor& gradient, const Tensor& /*y*/, const Tensor& x) {
    return Tensors{gradient * 2 * x};
  };
  for (const auto& own : {lasting, custom_vjp("silu", square, rule), Composite("silu_backward", square),
                          Composite("vector_norm", square), Composite("variance", square)}) {
    const auto total = [&](const Tensor& x) { return sum(own(x)); };
    const Composite outer("outer", [&](const Tensor& x) { return own(x) + 1; });
    const Tensor x = to_device(arange(3.0), device);
    EXPECT_EQ(own(x).to_vector<float>(), std::vector<float>({0, 1, 4}));
    EXPECT_EQ(outer(x).to_vector<float>(), std::vector<float>({1, 2, 5}));
    EXPECT_EQ(compile(total)(x).item<float>(), 5);
    EXPECT_EQ(grad(total)(x).to_vector<float>(), std::vector<float>({0, 2, 4}));
  }
  for (const auto& [name, routine] : mock.composites) EXPECT_EQ(mock.count(name), 0) << name;
  silu(to_device(arange(3.0), device));
  EXPECT_EQ(mock.count("silu"), 1);
}

// Or else a plug-in that has the cache emptied from within a call would wait for that thread, and it for the call.
TEST_F(Vendor, AThreadThatWaitsToFreeABlockDoesNotHoldTheCache) {
  Mock& mock = contiguous_mock();
  Device device;
  std::future<void> freeing;
  std::future<void> watching;
  const auto during_a_call = [&](const OnefoldCall& /*call*/) {
    freeing = std::async(std::launch::async, [&] { release_cached_memory(device); });
    watching = std::async(std::launch::async, [&] {
      while (cached_memory(device) > 0) std::this_thread::yield();
    });
    EXPECT_EQ(watching.wait_for(std::chrono::seconds(10)), std::future_status::ready);
  };
  mock.composites["silu"] = {[](const OnefoldCall& /*call*/) { return nullptr; }, during_a_call};
  device = mock.load();
  const Tensor x = Tensor::allocate({4}, DType::float32, device);
  Tensor::allocate({1000}, DType::float32, device);
  ASSERT_GT(cached_memory(device), 0U);
  const Tensor y = silu(x);
  freeing.get();
}

TEST_F(Vendor, ItsOwnBackward) {
  Mock& mock = contiguous_mock();
  // (x, y, gradient of y) {axis, whether x needs a gradient, 1}
  mock.composites["softmax_backward"] = {
      .supports =
          [](const OnefoldCall& call) { return call.attributes[0] == -1 ? nullptr : "it takes the last axis only"; },
      .run =
          [](const OnefoldCall& call) {
            const std::int64_t width = width_of(call.inputs[1]);
            const float* y = floats(call.inputs[1]);
            const float* gradient = floats(call.inputs[2]);
            for (std::int64_t i = 0; i < shape_of(*call.inputs[1]).product(); ++i) {
              const std::int64_t row = i - i % width;
              floats(call.outputs[0])[i] =
                  y[i] * (gradient[i] - std::inner_product(y + row, y + row + width, gradient + row, 0.0F));
            }
          }};
  const Device device = mock.load();
  const auto gradients = [](const Tensors& in) {
    const auto along = [](int axis) { return grad([=](const Tensor& x) { return sum(softmax(x, axis) * x); }); };
    return Tensors{along(-1)(in[0]), compile(along(-1))(in[0]), along(0)(in[0])};
  };
  expect_as_on_cpu(device, gradients, {whole_numbers({3, 5}) / 4}, 1e-5);
  EXPECT_EQ(mock.count("softmax_backward"), 2);
}

TEST_F(Vendor, NumbersStayOnTheHostAndUnwantedGradientsAreNull) {
  const Composite scale("scale", [](const Tensor& x, const Tensor& factor) { return x * factor; });
  const auto times_number = [](const OnefoldTensor* x, const OnefoldTensor* number, const OnefoldTensor* out) {
    ASSERT_EQ(std::pair(number->on_host, number->dtype), std::pair(1, int{ONEFOLD_FLOAT64}));
    for (int i = 0; i < width_of(x); ++i)
      floats(out)[i] = floats(x)[i] * static_cast<float>(*static_cast<double*>(number->data));
  };
  Mock& mock = contiguous_mock();
  const auto always = [](const OnefoldCall& /*call*/) { return nullptr; };
  mock.composites["scale"] = {
      always, [&](const OnefoldCall& call) { times_number(call.inputs[0], call.inputs[1], call.outputs[0]); }};
  mock.composites["scale_backward"] = {always, [&](const OnefoldCall& call) {
                                         EXPECT_EQ(call.outputs[1], nullptr);
                                         times_number(call.inputs[3], call.inputs[1], call.outputs[0]);
                                       }};
  const auto work = [&](const Tensors& in) {
    const auto computed = [&](const Tensor& x, const Tensor& number) { return scale(scale(x, number * 2), 3.0); };
    const auto total = [&](const Tensor& x) { return sum(scale(x, in[1])); };
    return Tensors{scale(ones({4}), in[1]), compile(computed)(in[0], in[1]), compile(grad(total))(in[0])};
  };
  expect_as_on_cpu(mock.load(), work, {whole_numbers({4}), 0.5});
  EXPECT_EQ(std::pair(mock.count("scale"), mock.count("scale_backward")), std::pair(3, 1));
}

TEST_F(Vendor, ACompositeBeyondItsLimitsIsDecomposed) {
  Mock& mock = Mock::make();
  mock.limit = [](OnefoldLimits& limits) { limits.max_rank = 2; };
  mock.composites["rotary_embedding"] = halves_only_rotary;
  expect_as_on_cpu(
      mock.load(), [](const Tensors& in) { return Tensors{rotary_embedding(in[0], in[1], in[2])}; }, rotary_inputs(2));
  EXPECT_EQ(mock.count("rotary_embedding"), 0);
}

/// What the test's compiler makes: a copy of the kernel, which it evaluates in doubles.
class Compiled {
 public:
  explicit Compiled(const OnefoldKernel& kernel)
      : extents_(std::span(kernel.extents, kernel.rank)), reduced_(std::span(kernel.reduced, kernel.rank)) {
    for (const OnefoldInstruction* x : std::span(kernel.instructions, kernel.instruction_count)) {
      code_.push_back({*x,
                       {x->operands, x->operands + x->operand_count},
                       Dims(std::span(x->strides, x->strides != nullptr ? kernel.rank : 0))});
    }
  }

  static OnefoldReason supports(const OnefoldKernel& kernel) {
    const Dims known{0,
                     ONEFOLD_OP_ADD,
                     ONEFOLD_OP_SUB,
                     ONEFOLD_OP_MUL,
                     ONEFOLD_OP_DIV,
                     ONEFOLD_OP_EXP,
                     ONEFOLD_OP_CAST,
                     ONEFOLD_OP_REDUCE_SUM,
                     ONEFOLD_OP_REDUCE_MAX};
    for (const OnefoldInstruction* x : std::span(kernel.instructions, kernel.instruction_count)) {
      if (!known.contains(x->op) || (x->dtype != ONEFOLD_FLOAT32 && x->dtype != ONEFOLD_INT64)) return "it is too new";
    }
    return nullptr;
  }

  void launch(void* const* buffers) const {
    std::vector<std::function<void()>> stores;
    for_each_point(Dims::filled(extents_.size(), 1), extents_, [&](const Dims& point) {
      for (const Line& line : code_) {
        if (line.x.opcode != ONEFOLD_OPCODE_STORE) continue;
        stores.emplace_back([&line, to = buffers[line.x.buffer], i = place(line, point),
                             result = value(line.operands[0], point, buffers)] {
          if (line.x.dtype == ONEFOLD_FLOAT32) static_cast<float*>(to)[i] = static_cast<float>(result);
          if (line.x.dtype == ONEFOLD_INT64) static_cast<std::int64_t*>(to)[i] = static_cast<std::int64_t>(result);
        });
      }
    });
    for (const auto& store : stores) store();
  }

 private:
  struct Line {
    OnefoldInstruction x;
    std::vector<int> operands;
    Dims strides;
  };

  void for_each_point(const Dims& varied, Dims point, const std::function<void(const Dims&)>& visit,
                      int axis = 0) const {
    if (axis == point.size()) return visit(point);
    if (varied[axis] == 0) return for_each_point(varied, point, visit, axis + 1);
    for (point[axis] = 0; point[axis] < extents_[axis]; ++point[axis]) for_each_point(varied, point, visit, axis + 1);
  }

  static std::int64_t place(const Line& line, const Dims& point) {
    return std::inner_product(point.begin(), point.end(), line.strides.begin(), line.x.offset);
  }

  static double read(const void* from, std::int64_t i, int dtype) {
    const char* bytes = static_cast<const char*>(from);
    float single = 0;
    std::int64_t whole = 0;
    if (dtype == ONEFOLD_FLOAT32) std::memcpy(&single, bytes + i * 4, 4);
    if (dtype == ONEFOLD_INT64) std::memcpy(&whole, bytes + i * 8, 8);
    return single + static_cast<double>(whole);
  }

  double value(int number, const Dims& point, void* const* buffers) const {
    const Line& line = code_[number];
    const OnefoldInstruction& x = line.x;
    const auto operand = [&](int i) { return value(line.operands[i], point, buffers); };
    switch (x.opcode) {
      case ONEFOLD_OPCODE_CONSTANT: return read(&x.bits, 0, x.dtype);
      case ONEFOLD_OPCODE_INDEX: return static_cast<double>(place(line, point));
      case ONEFOLD_OPCODE_LOAD: return read(buffers[x.buffer], place(line, point), x.dtype);
      case ONEFOLD_OPCODE_GATHER:
        return read(buffers[x.buffer], place(line, point) + static_cast<std::int64_t>(operand(0)), x.dtype);
      default: break;
    }
    switch (x.op) {
      case ONEFOLD_OP_ADD: return operand(0) + operand(1);
      case ONEFOLD_OP_SUB: return operand(0) - operand(1);
      case ONEFOLD_OP_MUL: return operand(0) * operand(1);
      case ONEFOLD_OP_DIV: return operand(0) / operand(1);
      case ONEFOLD_OP_EXP: return std::exp(operand(0));
      case ONEFOLD_OP_CAST: return operand(0);
      default: break;
    }
    std::vector<double> terms;
    for_each_point(reduced_, point,
                   [&](const Dims& other) { terms.push_back(value(line.operands[0], other, buffers)); });
    return x.op == ONEFOLD_OP_REDUCE_MAX ? std::ranges::max(terms) : std::accumulate(terms.begin(), terms.end(), 0.0);
  }

  Dims extents_, reduced_;
  std::vector<Line> code_;
};

Mock& compiling_mock() {
  Mock& mock = contiguous_mock();
  mock.table.supports_kernel = [](void* /*device*/, const OnefoldKernel* kernel) {
    return Compiled::supports(*kernel);
  };
  mock.table.compile_kernel = [](void* device, const OnefoldKernel* kernel, void** compiled) -> OnefoldReason {
    if (static_cast<Mock*>(device)->failing == text(static_cast<Mock*>(device)->live_kernels))
      return "out of registers";
    ++static_cast<Mock*>(device)->live_kernels;
    *compiled = new Compiled(*kernel);
    return nullptr;
  };
  mock.table.launch_kernel = [](void* device, void* compiled, void* const* buffers) -> OnefoldReason {
    ++static_cast<Mock*>(device)->launches;
    static_cast<Compiled*>(compiled)->launch(buffers);
    return nullptr;
  };
  mock.table.release_kernel = [](void* device, void* compiled) {
    --static_cast<Mock*>(device)->live_kernels;
    delete static_cast<Compiled*>(compiled);
  };
  return mock;
}

TEST_F(Vendor, ItsCompilerGetsFusedKernels) {
  Mock& mock = compiling_mock();
  const Device device = mock.load();
  const auto work = [](const Tensors& in) {
    return Tensors{softmax(in[0] * in[1] + astype(arange(5), DType::float32), -1)};
  };
  expect_as_on_cpu(device, compile(work), {whole_numbers({3, 5}), 0.25}, 1e-6);
  EXPECT_EQ(mock.launches, 1);
  EXPECT_TRUE(mock.seen.empty());
  EXPECT_EQ(explain(work, Tensors{to_device(ones({3, 5}), device), 1.0}).kernels.at(0).path, plugin_path::kernel);
}

TEST_F(Vendor, WhatItsCompilerDeclinesRunsAsPrimitives) {
  Mock& mock = compiling_mock();
  mock.decline = [](const OnefoldCall& call) { return call.op == ONEFOLD_OP_MATMUL ? "it has no matmul" : nullptr; };
  const auto work = [](const Tensors& in) {
    const Tensor picked = take(sqrt(in[0] * in[0] + 1) * 2 + 1, in[1], 1);
    return Tensors{matmul(picked, matrix_transpose(picked)), concat({-picked, picked * 2}, 1), sum(abs(picked))};
  };
  expect_as_on_cpu(mock.load(), compile(work), {whole_numbers({3, 5}), asarray({4, -2, 0})}, 1e-3);
  EXPECT_EQ(mock.count("sqrt"), 1);
  EXPECT_EQ(mock.count("mul") + mock.count("gather") + mock.count("reduce_sum"), 0);
  EXPECT_GE(mock.launches, 3);
}

TEST_F(Vendor, CompiledKernelsAreReleased) {
  Mock& mock = compiling_mock();
  const Device device = mock.load();
  std::thread([&] {  // A thread's plans end with it.
    const Tensor x = to_device(ones({4}), device);
    const auto two_kernels = [](const Tensor& y) { return sqrt(y + 1) * 2; };
    mock.failing = "1";
    expect_error(ErrorKind::state, {"failed in compile_kernel: out of registers"}, [&] { compile(two_kernels)(x); });
    EXPECT_EQ(mock.live_kernels, 0);
    mock.failing = "";
    compile(two_kernels)(x);
    EXPECT_EQ(mock.live_kernels, 2);
  })
      .join();
  EXPECT_EQ(mock.live_kernels, 0);
}

}  // namespace
}  // namespace onefold::testing
