#include "runtime/plan.h"

#include <cstdlib>
#include <iostream>

#include "compiler/legalize/host_work.h"
#include "compiler/legalize/legalize.h"
#include "compiler/legalize/lower_complex.h"
#include "core/long_work.h"
#include "core/overlap.h"
#include "core/per_thread.h"

namespace onefold {
namespace {

struct SpareAddresses {
  std::vector<std::byte*> addresses;
};

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

std::vector<Lifetime> lifetimes_of(const StepList& fused) {
  std::vector<Lifetime> lifetimes(fused.buffer_bytes.size());
  for (int step = 0; step < std::ssize(fused.steps); ++step) {
    for_each_buffer(fused.steps[step], [&](int buffer, bool writes) {
      Lifetime& lifetime = lifetimes[buffer];
      if (!writes) lifetime.last_read = step;
      if (writes && lifetime.first_write == absent) lifetime.first_write = step;
    });
  }
  return lifetimes;
}

/// Whether the kernel reads each element of `input` only at the point where it stores that element of `output`.
bool reads_where_it_stores(const Kernel& kernel, int input, int output) {
  return std::ranges::all_of(kernel.code, [&](const Instruction& read) {
    if (!read.reads() || kernel.accesses[read.slot].buffer != input) return true;
    Access store = kernel.accesses[read.slot];
    store.buffer = output;
    return read.opcode == Opcode::load && !store.strides.contains(0) &&
           std::ranges::find(kernel.accesses, store) != kernel.accesses.end();
  });
}

/// Puts the checks, and what they depend on, before the other steps. Those can then write to the caller's memory: each
/// layer of a model may check a position of its own, and still update its cache in place.
void check_first(StepList& fused) {
  std::vector<bool> is_read(fused.buffer_bytes.size());
  std::vector<bool> is_written(fused.buffer_bytes.size());
  std::vector<Step> early;
  std::vector<Step> late;
  for (auto step = fused.steps.rbegin(); step != fused.steps.rend(); ++step) {
    bool is_early = has_check(*step);
    for_each_buffer(*step,
                    [&](int buffer, bool writes) { is_early |= is_written[buffer] || (writes && is_read[buffer]); });
    if (is_early)
      for_each_buffer(*step, [&](int buffer, bool writes) { (writes ? is_written : is_read)[buffer] = true; });
    (is_early ? early : late).push_back(std::move(*step));
  }
  const auto rest = std::move(early.rbegin(), early.rend(), fused.steps.begin());
  std::move(late.rbegin(), late.rend(), rest);
}

/// For a plan that may fail. Only the CPU finds an error before it starts on the next step.
int first_sure_step(const StepList& fused, Device device) {
  const auto is_sure = [&](const Step& step) { return device.is_cpu() && !has_check(step); };
  return static_cast<int>(fused.steps.rend() - std::find_if_not(fused.steps.rbegin(), fused.steps.rend(), is_sure));
}

}  // namespace

void check_output(const ValueType& result, const Tensor& out) {
  check(out.shape() == result.shape, ErrorKind::shape, "out must have the result's shape ", result.shape, ", got ",
        out.shape());
  check(kind_of(out.dtype()) >= kind_of(result.dtype), ErrorKind::dtype, "a result of dtype ", result.dtype,
        " cannot be written to a tensor of dtype ", out.dtype());
  check(!out.is_number(), ErrorKind::value, "a number cannot be written to; asarray makes a tensor of it");
}

Plan::Plan(const std::shared_ptr<const Callee>& call, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           Device device, const Backend& backend)
    : device_(device),
      captures_(call->definition->captures),
      input_count_(static_cast<int>(inputs.size() + captures_.size())) {
  const Dag& definition = *call->definition;
  Signature signature;
  for (const std::span<const Tensor> tensors : {inputs, std::span<const Tensor>(captures_)}) {
    common_device(tensors, device);
    for (const Tensor& input : tensors) {
      signature.inputs.push_back(input.defined() ? value_of(input).layout() : Layout());
      signature.facts.push_back({.on_host = !device.is_cpu() && input.defined() && input.is_number()});
    }
  }
  std::vector<DType> output_dtypes;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Output& output = outputs_.emplace_back(Output{.present = definition.outputs[i] != absent});
    if (output.present) output.type = definition.nodes[definition.outputs[i]].type;
    output.strides = Layout::row_major(output.type.shape).strides;
    const Tensor& given = outputs[i];
    if (given.defined()) {
      check_output(output.type, given);
      check(!value_of(given).layout().may_overlap_itself(), ErrorKind::value, "out must not overlap itself, got shape ",
            given.shape(), " with strides ", given.strides());
      output.type.number = false;
    }
    signature.outputs.push_back({output.type.shape, given.defined() ? given.strides() : output.strides});
    signature.facts.push_back({given.defined() ? 0 : output.type.shape.product() * size_of(output.type.dtype)});
    output_dtypes.push_back(given.defined() ? given.dtype() : output.type.dtype);
  }

  const bool has_outs = std::ranges::any_of(outputs, &Tensor::defined);
  Capabilities capabilities = backend.capabilities();
  if (has_outs) capabilities.checking_scatter = false;  // a bad index must leave them as they were
  const auto real_call = lower_complex(call, signature.inputs, signature.outputs, output_dtypes);
  Dag dag = legalize(real_call, output_dtypes, capabilities);
  if (!device.is_cpu()) plan_host_work(dag, signature);
  const NodeTable uses = dag.use_counts();
  for (int id = 0; id < dag.size(); ++id)
    may_fail_ |= uses[id] > 0 && (dag.nodes[id].is(Primitive::require) || dag.nodes[id].is(Primitive::lapack));
  StepList fused = fuse(dag, signature.inputs, signature.outputs, capabilities);
  if (has_outs && may_fail_ && device.is_cpu()) check_first(fused);
  steps_ = Sequence(fused, signature.facts, device, backend);
  if (has_outs) note_hazards(fused);

  static const bool prints = is_switched_on("ONEFOLD_DEBUG");
  if (prints) {
    std::cerr << "== " << call->name << '\n' << Explanation{.traced = to_string(definition), .kernels = report()};
  }
}

void Plan::plan_host_work(Dag& dag, Signature& signature) {
  std::vector<bool> number_inputs(input_count_);
  std::vector<bool> number_outputs;
  number_outputs.reserve(outputs_.size());
  for (int i = 0; i < input_count_; ++i) number_inputs[i] = signature.facts[i].on_host;
  for (const Output& output : outputs_) number_outputs.push_back(output.type.number);
  const Dag host = extract_host_work(dag, number_inputs, number_outputs);
  if (std::ranges::count(host.outputs, absent) == std::ssize(host.outputs)) return;

  std::vector<Layout> host_outputs = signature.outputs;
  for (const int handed : std::span(host.outputs).subspan(outputs_.size())) {
    host_outputs.push_back(Layout::row_major(host.nodes[handed].type.shape));
  }
  host_work_.emplace(fuse(host, signature.inputs, host_outputs),
                     std::vector<BufferFacts>(input_count_ + host_outputs.size()), Device(), cpu_backend());
  host_results_ = static_cast<int>(host_outputs.size() - outputs_.size());
  signature.inputs.insert(signature.inputs.end(), host_outputs.end() - host_results_, host_outputs.end());
  signature.facts.insert(signature.facts.begin() + input_count_, host_results_, {.on_host = true});
}

void Plan::note_hazards(const StepList& fused) {
  lifetimes_ = lifetimes_of(fused);
  if (may_fail_) first_sure_step_ = first_sure_step(fused, device_);
  for (int i = 0; i < std::ssize(outputs_); ++i) {
    const int step = lifetimes_[output_buffer(i)].first_write;
    const auto* kernel = step != absent ? std::get_if<Kernel>(&fused.steps[step]) : nullptr;
    if (kernel == nullptr) continue;
    for (const Access& access : kernel->accesses) {
      if (reads_where_it_stores(*kernel, access.buffer, output_buffer(i)))
        find_or_append(outputs_[i].read_in_step, access.buffer);
    }
  }
}

bool Plan::may_replace(int input, int output) const {
  const int written = lifetimes_[output_buffer(output)].first_write;
  const int read = lifetimes_[input].last_read;
  return written == absent || read < written ||
         (read == written && std::ranges::count(outputs_[output].read_in_step, input) > 0);
}

std::vector<int> Plan::unsafe_outputs(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  std::vector<int> unsafe;
  for (int i = 0; may_fail_ && i < std::ssize(outputs); ++i) {
    if (outputs[i].defined() && lifetimes_[output_buffer(i)].first_write < first_sure_step_) unsafe.push_back(i);
  }
  const auto note_if_harmful = [&](int input, int other) {
    if (input >= input_count_ || other < input_count_) return false;
    const Value& in = value_of(input < std::ssize(inputs) ? inputs[input] : captures_[input - inputs.size()]);
    const Value& out = value_of(outputs[other - input_count_]);
    const bool same_places = in.data == out.data && in.type == out.type && in.strides == out.strides;
    if (!same_places || !may_replace(input, other - input_count_)) unsafe.push_back(other - input_count_);
    return false;
  };
  any_overlap({inputs, captures_, outputs}, std::cref(note_if_harmful));
  return unsafe;
}

void Plan::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, OutputsHandler when_partly_written) const {
  // Borrowed for its capacity. A checkpoint that calls an operator finds it empty.
  auto& spare = per_thread<SpareAddresses>().addresses;
  std::vector<std::byte*> addresses = std::move(spare);
  addresses.clear();
  for (const Tensor& input : inputs) addresses.push_back(input.defined() ? value_of(input).data : nullptr);
  for (const Tensor& capture : captures_) addresses.push_back(value_of(capture).data);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs_[i];
    if (!outputs[i].defined() && output.present) {
      outputs[i] = allocate_tensor(output.type, output.strides, output.type.number ? Device() : device_);
    }
    addresses.push_back(output.present ? value_of(outputs[i]).data : nullptr);
  }
  std::vector<Bits> handed(host_results_);
  if (host_work_) {
    const std::size_t size = addresses.size() + handed.size();
    for (Bits& element : handed) addresses.push_back(reinterpret_cast<std::byte*>(&element));
    host_work_->run(addresses);
    addresses.resize(size);
    std::rotate(addresses.begin() + input_count_, addresses.end() - host_results_, addresses.end());
  }
  if (steps_.is_long()) {
    run_as_long_work(inputs, outputs, addresses, when_partly_written);
  } else {
    steps_.run(addresses);
  }
  spare = std::move(addresses);
}

[[gnu::noinline]] void Plan::run_as_long_work(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                              std::vector<std::byte*>& addresses,
                                              OutputsHandler when_partly_written) const {
  // Other code runs meanwhile. It may push this plan out of its cache, or move a tensor to new memory under `grad`.
  const std::shared_ptr<const Plan> self = shared_from_this();
  std::vector<std::shared_ptr<Storage>> in_use;
  in_use.reserve(inputs.size() + outputs.size());
  for (const std::span<const Tensor> tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.defined()) in_use.push_back(value_of(tensor).storage);
    }
  }
  bool has_written = false;
  try {
    run_long([&](const Checkpoint& checkpoint) { steps_.run(addresses, checkpoint, has_written); });
  } catch (...) {
    if (has_written && when_partly_written != nullptr) when_partly_written(outputs);
    throw;
  }
}

std::vector<KernelReport> Plan::report() const {
  return steps_.report([&](int buffer) {
    const int output = buffer - input_count_ - host_results_;
    if (buffer < input_count_) return text("in", buffer);
    if (output < 0) return text("number", buffer - input_count_);
    return output < std::ssize(outputs_) ? text("out", output) : text("tmp", output - std::ssize(outputs_));
  });
}

}  // namespace onefold
