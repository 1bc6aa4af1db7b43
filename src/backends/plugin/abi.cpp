#include "backends/plugin/abi.h"

#include <stdexcept>

namespace onefold::plugin {
namespace {

constexpr std::pair<DType, OnefoldDType> dtype_numbers[] = {
    {DType::bool_, ONEFOLD_BOOL},      {DType::int8, ONEFOLD_INT8},         {DType::int16, ONEFOLD_INT16},
    {DType::int32, ONEFOLD_INT32},     {DType::int64, ONEFOLD_INT64},       {DType::uint8, ONEFOLD_UINT8},
    {DType::uint16, ONEFOLD_UINT16},   {DType::uint32, ONEFOLD_UINT32},     {DType::uint64, ONEFOLD_UINT64},
    {DType::float16, ONEFOLD_FLOAT16}, {DType::bfloat16, ONEFOLD_BFLOAT16}, {DType::float32, ONEFOLD_FLOAT32},
    {DType::float64, ONEFOLD_FLOAT64}};
static_assert(std::size(dtype_numbers) == real_dtypes.size() &&
                  std::ranges::all_of(dtype_numbers,
                                      [](auto both) { return int{both.second} == static_cast<int>(both.first); }),
              "a composite's dtype attribute reaches a plug-in as it is");

OnefoldOp op_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return ONEFOLD_OP_REDUCE_SUM;
    case Reduction::prod: return ONEFOLD_OP_REDUCE_PROD;
    case Reduction::max: return ONEFOLD_OP_REDUCE_MAX;
    case Reduction::min: return ONEFOLD_OP_REDUCE_MIN;
  }
  __builtin_unreachable();
}

OnefoldOp op_of(Primitive primitive) {
  switch (primitive) {
    case Primitive::stop_gradient: return ONEFOLD_OP_COPY;
    case Primitive::iota: return ONEFOLD_OP_IOTA;
    case Primitive::gather: return ONEFOLD_OP_GATHER;
    case Primitive::scan: return ONEFOLD_OP_SCAN;
    case Primitive::argsort: return ONEFOLD_OP_ARGSORT;
    case Primitive::matmul: return ONEFOLD_OP_MATMUL;
    case Primitive::cast: return ONEFOLD_OP_CAST;
    case Primitive::bitcast: return ONEFOLD_OP_BITCAST;
    case Primitive::select: return ONEFOLD_OP_SELECT;
    case Primitive::add: return ONEFOLD_OP_ADD;
    case Primitive::sub: return ONEFOLD_OP_SUB;
    case Primitive::mul: return ONEFOLD_OP_MUL;
    case Primitive::div: return ONEFOLD_OP_DIV;
    case Primitive::rem: return ONEFOLD_OP_REM;
    case Primitive::fma: return ONEFOLD_OP_FMA;
    case Primitive::neg: return ONEFOLD_OP_NEG;
    case Primitive::abs: return ONEFOLD_OP_ABS;
    case Primitive::min: return ONEFOLD_OP_MIN;
    case Primitive::max: return ONEFOLD_OP_MAX;
    case Primitive::copysign: return ONEFOLD_OP_COPYSIGN;
    case Primitive::sqrt: return ONEFOLD_OP_SQRT;
    case Primitive::floor: return ONEFOLD_OP_FLOOR;
    case Primitive::round: return ONEFOLD_OP_ROUND;
    case Primitive::eq: return ONEFOLD_OP_EQ;
    case Primitive::lt: return ONEFOLD_OP_LT;
    case Primitive::le: return ONEFOLD_OP_LE;
    case Primitive::bit_and: return ONEFOLD_OP_AND;
    case Primitive::bit_or: return ONEFOLD_OP_OR;
    case Primitive::bit_xor: return ONEFOLD_OP_XOR;
    case Primitive::shl: return ONEFOLD_OP_SHL;
    case Primitive::shr: return ONEFOLD_OP_SHR;
    case Primitive::exp: return ONEFOLD_OP_EXP;
    case Primitive::expm1: return ONEFOLD_OP_EXPM1;
    case Primitive::log: return ONEFOLD_OP_LOG;
    case Primitive::log1p: return ONEFOLD_OP_LOG1P;
    case Primitive::sin: return ONEFOLD_OP_SIN;
    case Primitive::cos: return ONEFOLD_OP_COS;
    case Primitive::tanh: return ONEFOLD_OP_TANH;
    case Primitive::erf: return ONEFOLD_OP_ERF;
    case Primitive::erfc: return ONEFOLD_OP_ERFC;
    case Primitive::pow: return ONEFOLD_OP_POW;
    case Primitive::atan2: return ONEFOLD_OP_ATAN2;
    case Primitive::constant:
    case Primitive::reshape:
    case Primitive::permute:
    case Primitive::broadcast:
    case Primitive::slice:
    case Primitive::window:
    case Primitive::lapack:
    case Primitive::real:
    case Primitive::imag:
    case Primitive::complex:
    case Primitive::overwrite:
    case Primitive::concat:
    case Primitive::scatter:
    case Primitive::reduce:
    case Primitive::require: break;
  }
  throw std::logic_error(text("onefold: a plug-in has no one number for ", name_of(primitive)));
}

OnefoldOpcode number_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::constant: return ONEFOLD_OPCODE_CONSTANT;
    case Opcode::iota: return ONEFOLD_OPCODE_INDEX;
    case Opcode::load: return ONEFOLD_OPCODE_LOAD;
    case Opcode::gather: return ONEFOLD_OPCODE_GATHER;
    case Opcode::compute: return ONEFOLD_OPCODE_COMPUTE;
    case Opcode::reduce: return ONEFOLD_OPCODE_REDUCE;
    case Opcode::store: return ONEFOLD_OPCODE_STORE;
    case Opcode::parameter:
    case Opcode::scan:
    case Opcode::accumulate: break;
  }
  throw std::logic_error("onefold: a plug-in was given a scheduled kernel");
}

}  // namespace

OnefoldDType number_of(DType dtype) { return dtype_numbers[static_cast<int>(dtype)].second; }

Request request_for(const Call& call) {
  Request request{ONEFOLD_OP_COMPOSITE, call.composite, call.attributes, call.inputs, call.outputs};
  if (!call.composite.empty()) return request;
  const Primitive primitive = call.primitive;
  if (primitive == Primitive::reduce) {
    const auto reduction = static_cast<Reduction>(call.attributes[0]);
    return {op_of(reduction), text("reduce_", name_of(reduction)), {call.attributes[1]}, call.inputs, call.outputs};
  }
  if (primitive == Primitive::scatter) {
    const bool adds = static_cast<ScatterMode>(call.attributes[1]) == ScatterMode::add;
    return {adds ? ONEFOLD_OP_SCATTER_ADD : ONEFOLD_OP_SCATTER_SET,
            adds ? "scatter_add" : "scatter_set",
            {call.attributes[0]},
            {call.inputs[1], call.inputs[2]},
            call.outputs};
  }
  if (primitive == Primitive::stop_gradient || primitive == Primitive::bitcast) {
    request.inputs[0].dtype = call.outputs[0].dtype;
    const bool fills = request.inputs[0].is_number;
    return {fills ? ONEFOLD_OP_FILL : ONEFOLD_OP_COPY, fills ? "fill" : "copy", {}, request.inputs, call.outputs};
  }
  request.op = op_of(primitive);
  request.name = name_of(primitive);
  if (primitive == Primitive::cast || primitive == Primitive::iota) request.attributes.clear();
  if (primitive == Primitive::matmul) request.attributes = {0, 0};
  return request;
}

CallView::CallView(const Request& request, std::span<void* const> addresses) {
  tensors_.reserve(request.inputs.size() + request.outputs.size());
  for (const std::vector<Argument>* arguments : {&request.inputs, &request.outputs}) {
    for (const Argument& x : *arguments) {
      tensors_.push_back({.struct_size = sizeof(OnefoldTensor),
                          .data = addresses.empty() ? nullptr : addresses[tensors_.size()],
                          .dtype = number_of(x.dtype),
                          .rank = x.layout.shape.size(),
                          .shape = x.layout.shape.begin(),
                          .strides = x.layout.strides.begin(),
                          .on_host = x.is_number ? 1 : 0});
      pointers_.push_back(x.present ? &tensors_.back() : nullptr);
    }
  }
  call_ = {.struct_size = sizeof(OnefoldCall),
           .op = request.op,
           .name = request.name.c_str(),
           .input_count = static_cast<std::int32_t>(request.inputs.size()),
           .output_count = static_cast<std::int32_t>(request.outputs.size()),
           .attribute_count = static_cast<std::int32_t>(request.attributes.size()),
           .inputs = pointers_.data(),
           .outputs = pointers_.data() + request.inputs.size(),
           .attributes = request.attributes.data()};
}

KernelView::KernelView(Kernel kernel, int min_rank) : kernel_(std::move(kernel)) {
  if (kernel_.extents.size() < min_rank) {
    kernel_.extents = {1};
    kernel_.reduced = {0};
    for (Access& access : kernel_.accesses) access.strides = {0};
  }
  instructions_.reserve(kernel_.code.size());
  for (const Instruction& x : kernel_.code) {
    OnefoldInstruction& view =
        instructions_.emplace_back(OnefoldInstruction{.struct_size = sizeof(OnefoldInstruction),
                                                      .opcode = number_of(x.opcode),
                                                      .dtype = number_of(x.dtype),
                                                      .operand_count = static_cast<std::int32_t>(x.used().size()),
                                                      .operands = x.operands.data(),
                                                      .bits = x.bits,
                                                      .buffer = -1});
    if (x.opcode == Opcode::compute) view.op = op_of(x.primitive);
    if (x.opcode == Opcode::reduce) view.op = op_of(x.reduction);
    if (x.has_access()) {
      const Access& access = kernel_.accesses[x.slot];
      if (x.opcode != Opcode::iota) view.buffer = find_or_append(buffers_, access.buffer);
      view.offset = access.offset;
      view.strides = access.strides.begin();
    }
    pointers_.push_back(&view);
  }
  view_ = {.struct_size = sizeof(OnefoldKernel),
           .rank = kernel_.extents.size(),
           .instruction_count = static_cast<std::int32_t>(pointers_.size()),
           .buffer_count = static_cast<std::int32_t>(buffers_.size()),
           .extents = kernel_.extents.begin(),
           .reduced = kernel_.reduced.begin(),
           .instructions = pointers_.data()};
}

}  // namespace onefold::plugin
