#include "runtime/plan.h"

#include <cstdlib>
#include <iostream>

#include "runtime/arena.h"

namespace onefold {
namespace {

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

/// The steps that use each buffer.
struct Lifetime {
  int first_write = absent;
  int last_write = absent;
  int last_read = absent;
};

std::vector<Lifetime> lifetimes_of(const Fused& fused) {
  std::vector<Lifetime> lifetimes(fused.buffer_bytes.size());
  for (int step = 0; step < std::ssize(fused.steps); ++step) {
    for_each_buffer(fused.steps[step], [&](int buffer, bool writes) {
      Lifetime& lifetime = lifetimes[buffer];
      (writes ? lifetime.last_write : lifetime.last_read) = step;
      if (lifetime.first_write == absent) lifetime.first_write = lifetime.last_write;
    });
  }
  return lifetimes;
}

bool may_replace(const Fused& fused, const std::vector<Lifetime>& lifetimes, int input, int output) {
  const int step = lifetimes[output].first_write;
  if (step == absent || lifetimes[input].last_read < step) return true;
  const auto* kernel = std::get_if<Kernel>(&fused.steps[step]);
  return lifetimes[input].last_read == step && kernel != nullptr && reads_where_it_stores(*kernel, input, output);
}

}  // namespace

void check_output(const ValueType& result, const Tensor& out) {
  check(out.shape() == result.shape, ErrorKind::shape, "out must have the result's shape ", result.shape, ", got ",
        out.shape());
  check(kind_of(out.dtype()) >= kind_of(result.dtype), ErrorKind::dtype, "a result of dtype ", result.dtype,
        " cannot be written to a tensor of dtype ", out.dtype());
  check(!out.is_number(), ErrorKind::value, "a number cannot be written to");
}

Plan::Plan(const std::shared_ptr<const Callee>& call, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
           const Backend& backend)
    : captures_(call->definition->captures), input_count_(static_cast<int>(inputs.size() + captures_.size())) {
  const Dag& definition = *call->definition;
  std::vector<Layout> input_layouts;
  for (const Tensor& input : inputs) input_layouts.push_back(input.defined() ? value_of(input).layout() : Layout());
  for (const Tensor& capture : captures_) input_layouts.push_back(value_of(capture).layout());

  std::vector<Layout> output_layouts;
  std::vector<DType> output_dtypes;
  std::vector<std::int64_t> fresh_bytes(input_count_);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Output& output = outputs_.emplace_back(Output{.present = definition.outputs[i] != absent});
    if (output.present) output.type = definition.nodes[definition.outputs[i]].type;
    output.strides = Layout::row_major(output.type.shape).strides;
    const Tensor& given = outputs[i];
    if (given.defined()) {
      check_output(output.type, given);
      check(!value_of(given).layout().may_overlap_itself(), ErrorKind::value, "out must not overlap itself, got shape ",
            given.shape(), " with strides ", given.strides());
    }
    output_layouts.push_back({output.type.shape, given.defined() ? given.strides() : output.strides});
    output_dtypes.push_back(given.defined() ? given.dtype() : output.type.dtype);
    fresh_bytes.push_back(given.defined() ? 0 : output.type.shape.product() * size_of(output.type.dtype));
  }

  const Fused fused = fuse(legalize(call, output_dtypes, backend.capabilities()), input_layouts, output_layouts);
  fresh_bytes.insert(fresh_bytes.end(), fused.buffer_bytes.begin() + std::ssize(fresh_bytes), fused.buffer_bytes.end());
  compile(fused, fresh_bytes, backend);

  const std::vector<Lifetime> lifetimes = lifetimes_of(fused);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    for (int input = 0; outputs[i].defined() && input < input_count_; ++input) {
      if (may_replace(fused, lifetimes, input, input_count_ + i)) outputs_[i].replaceable_inputs.push_back(input);
    }
  }

  static const bool prints = std::getenv("ONEFOLD_DEBUG") != nullptr;
  if (prints)
    std::cerr << "== " << call->name << '\n' << Explanation{.traced = to_string(definition), .kernels = report()};
}

void Plan::compile(const Fused& fused, const std::vector<std::int64_t>& fresh_bytes, const Backend& backend) {
  const int first_temporary = input_count_ + static_cast<int>(outputs_.size());
  const std::vector<Lifetime> lifetimes = lifetimes_of(fused);
  std::vector<std::vector<int>> born(fused.steps.size());
  std::vector<std::vector<int>> dying(fused.steps.size());
  for (int buffer = first_temporary; buffer < std::ssize(lifetimes); ++buffer) {
    if (lifetimes[buffer].first_write == absent) continue;
    born[lifetimes[buffer].first_write].push_back(buffer);
    dying[std::max(lifetimes[buffer].last_read, lifetimes[buffer].last_write)].push_back(buffer);
  }
  temporary_offsets_.resize(lifetimes.size() - first_temporary);
  const auto offset_of = [&](int buffer) -> std::int64_t& { return temporary_offsets_[buffer - first_temporary]; };
  ArenaPlanner arena;
  for (std::size_t step = 0; step < fused.steps.size(); ++step) {
    if (const auto* kernel = std::get_if<Kernel>(&fused.steps[step])) checks_data_ |= !kernel->checks.empty();
    for (const int buffer : born[step]) offset_of(buffer) = arena.take(fresh_bytes[buffer]);
    std::unique_ptr<Executable> executable = backend.compile(fused.steps[step], fresh_bytes);
    const std::int64_t bytes = executable->workspace_bytes();
    steps_.push_back({std::move(executable), bytes == 0 ? 0 : arena.take(bytes)});
    arena.give_back(steps_.back().workspace, bytes);
    for (const int buffer : dying[step]) arena.give_back(offset_of(buffer), fresh_bytes[buffer]);
  }
  arena_bytes_ = arena.size();
}

bool Plan::can_write_directly(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (checks_data_) return false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined()) continue;
    const Value& out = value_of(outputs[i]);
    for (int position = 0; position < input_count_; ++position) {
      const Tensor& input = position < std::ssize(inputs) ? inputs[position] : captures_[position - inputs.size()];
      if (!input.defined() || !may_overlap(out, value_of(input))) continue;
      const Value& in = value_of(input);
      const bool same_places = in.data == out.data && in.type == out.type && in.strides == out.strides;
      if (!same_places || !std::ranges::binary_search(outputs_[i].replaceable_inputs, position)) return false;
    }
  }
  return true;
}

void Plan::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) const {
  thread_local std::vector<std::byte*> addresses;
  addresses.resize(input_count_ + outputs.size() + temporary_offsets_.size());
  std::byte** const buffers = addresses.data();
  std::byte** next = buffers;
  for (const Tensor& input : inputs) *next++ = input.defined() ? value_of(input).data : nullptr;
  for (const Tensor& capture : captures_) *next++ = value_of(capture).data;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs_[i];
    if (!outputs[i].defined() && output.present) outputs[i] = allocate_tensor(output.type, output.strides);
    *next++ = output.present ? value_of(outputs[i]).data : nullptr;
  }
  const Allocation arena = arena_bytes_ == 0 ? Allocation() : Allocation(arena_bytes_);
  for (const std::int64_t offset : temporary_offsets_) *next++ = arena.data() + offset;
  for (const PlannedStep& step : steps_) step.executable->run(buffers, arena.data() + step.workspace);
}

std::vector<KernelReport> Plan::report() const {
  const auto name = [&](int buffer) {
    const int outputs = static_cast<int>(outputs_.size());
    if (buffer < input_count_) return text("in", buffer);
    return buffer < input_count_ + outputs ? text("out", buffer - input_count_)
                                           : text("tmp", buffer - input_count_ - outputs);
  };
  std::vector<KernelReport> reports;
  for (const PlannedStep& step : steps_) reports.push_back(step.executable->report(name));
  return reports;
}

std::string Explanation::to_string() const {
  std::string result;
  if (!traced.empty()) result += text("traced:\n", traced, '\n');
  if (!primitives.empty()) result += text("primitives:\n", primitives, '\n');
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    result += text("kernel ", i + 1, " of ", kernels.size(), ": ", kernels[i].schedule, ", on ", kernels[i].path, '\n',
                   kernels[i].code);
  }
  return result;
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << explanation.to_string();
}

}  // namespace onefold
