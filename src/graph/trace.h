#pragma once

#include <span>
#include <unordered_map>

#include "graph/dag.h"

namespace onefold {

/// Builds a graph from calls on stand-in tensors.
class Trace {
 public:
  /// `enclosing` is the trace under way on this thread, if any. Its tensors may be captured.
  Trace(std::span<const Tensor> arguments, const Trace* enclosing);

  Device device() const { return device_; }
  /// One for each argument.
  const Tensors& stand_ins() const { return stand_ins_; }
  bool owns(const Tensor& tensor) const { return value_of(tensor).trace == id_; }

  /// From now on, each call notes its source line. Without this, only a `SourceLineScope` gives one.
  void locate_calls() { locates_calls_ = true; }
  /// The same, if the enclosing trace does so. Returns whether it does.
  bool locate_calls_as_enclosing() { return locates_calls_ = enclosing_ != nullptr && enclosing_->locates_calls_; }
  /// That of a call which is made now, or null.
  std::shared_ptr<const CallSite> call_site() const;

  Tensor add_primitive(Primitive primitive, std::span<const Tensor> operands, Attributes attributes);
  /// `results` has an undefined tensor for each output of the definition.
  void add_composite(std::shared_ptr<const Callee> callee, std::span<const Tensor> operands, Attributes attributes,
                     std::span<Tensor> results);

  /// The positions of the arguments that were written to.
  std::vector<int> written_arguments() const;

  Dag finish(std::span<const Tensor> outputs);

 private:
  Tensor stand_in(int node) const;
  int add_input(const ValueType& type, int position);
  int add_number(DType dtype, const std::byte* data);
  int node_of(const Tensor& tensor);
  NodeList nodes_of(std::span<const Tensor> tensors);

  const std::uint64_t id_ = unique_id();
  const Device device_ = default_device();
  const Trace* enclosing_;
  bool locates_calls_ = false;
  Dag dag_;
  Tensors stand_ins_;
  std::unordered_map<const TensorState*, int> captured_;
};

/// The type of a primitive's result on these operands.
ValueType infer_type(Primitive primitive, std::span<const Tensor> operands, Attributes attributes);

/// Reports a stand-in that was used outside its trace.
[[noreturn]] void fail_escaped(const ValueType& type);

}  // namespace onefold
