#include "backends/plugin/fallback.h"

#include <cstring>

#include "backends/fallback_ledger.h"
#include "backends/host_trip.h"
#include "compiler/pipeline.h"

namespace onefold::plugin {
namespace {

Mirror mirror_of(const PluginDevice& device, const Argument& x, const Memory& memory, bool reads) {
  return {device, memory.address_of(x), x.dtype, x.layout, x.is_number, reads};
}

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
  const Backend& backend = cpu_backend();
  Compilation compilation{
      .call = std::make_shared<const Callee>(Callee{.definition = std::make_shared<const Dag>(std::move(dag))}),
      .capabilities = backend.capabilities(),
      .signature = {inputs,
                    {{result.layout.shape, result.layout.strides}},
                    {result.dtype},
                    std::vector<BufferFacts>(inputs.size() + 1)}};
  run_passes(compilation);
  return {compilation.steps, compilation.signature.facts, Device(), backend};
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

void Fallback::run(const Memory& memory) const {
  // The gaps of a strided output go back as they came, so no other thread may write there meanwhile.
  const auto lock = device_.exclusive();
  std::vector<Mirror> mirrors;
  std::vector<std::byte*> addresses;
  addresses.reserve(call_.inputs.size() + 1);
  for (const Argument& x : call_.inputs)
    addresses.push_back(mirrors.emplace_back(mirror_of(device_, x, memory, true)).origin());
  const Mirror result = mirror_of(device_, call_.outputs[0], memory, !call_.outputs[0].layout.is_contiguous());
  addresses.push_back(result.origin());
  steps_.run(addresses);
  result.write_back();
  count_fallback(entry_);
}

void verify(const PluginDevice& device, const Verification& verification, const Memory& memory) {
  const auto& [check, values, holds] = verification;
  const Mirror flags = mirror_of(device, holds, memory, true);
  Dims position = Dims::filled(holds.layout.shape.size(), 0);
  do {
    if (flags.origin()[dot(position, holds.layout.strides)] != std::byte{0}) continue;
    Argument culprit = values;
    culprit.layout = {.offset = values.layout.offset + dot(position, values.layout.strides)};
    Bits bits = 0;
    std::memcpy(&bits, mirror_of(device, culprit, memory, true).origin(), size_of(values.dtype));
    check.report(bits);
  } while (advance(position, holds.layout.shape));
}

}  // namespace onefold::plugin
