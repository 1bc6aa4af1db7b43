#include "invocation.h"

#include "onefold/error.h"

namespace onefold::diopi {
namespace {

const char* meaning_of(Status status) {
  switch (status) {
    case Status::no_five_axes: return " (5 axes are not supported)";
    case Status::not_implemented: return " (not implemented)";
    case Status::use_the_cpu: return " (fall back to the CPU)";
    case Status::unsupported_dtype: return " (the dtype is not supported)";
    default: return nullptr;
  }
}

}  // namespace

void* Functions::find(const char* name) {
  const auto [entry, is_new] = found_.try_emplace(name);
  if (is_new) entry->second = library_.find(name);
  return entry->second;
}

Output Invocation::view(const OnefoldTensor* x, const Shape& shape, Int first) {
  if (x == nullptr) return nullptr;
  const TypeCode type = code_of(x->dtype);
  return context_.view(static_cast<std::byte*>(x->data) + first * width_of(type), type, shape, row_major(shape));
}

Output Invocation::strided(const OnefoldTensor* x, const Shape& strides, Int first) {
  const TypeCode type = code_of(x->dtype);
  return context_.view(static_cast<std::byte*>(x->data) + first * width_of(type), type, shape_of(x), strides);
}

Output Invocation::around(const OnefoldTensor* x, Int axis) {
  return view(x, {count(x, 0, axis), x->shape[axis], count(x, axis + 1, x->rank)});
}

Output Invocation::temporary(int dtype, const Shape& shape) {
  return context_.temporary(code_of(dtype), shape, row_major(shape));
}

Output Invocation::filled(const Shape& shape, float value) {
  Output x = temporary(ONEFOLD_FLOAT32, shape);
  const ScalarValue scalar = real_scalar(value);
  (*this)(FUNCTION(diopiFill), x, &scalar);
  return x;
}

void* Invocation::address_of(const char* name) {
  void* const address = functions_.find(name);
  if (address == nullptr) throw std::runtime_error(text("the library has no ", name));
  return address;
}

void Invocation::report_exception(const char* name) {
  if (context_.refusal) std::rethrow_exception(context_.refusal);
  try {
    throw;
  } catch (const std::exception& error) {
    throw std::runtime_error(text(name, " threw: ", error.what()));
  } catch (const char* message) {
    throw std::runtime_error(text(name, " threw: ", message));
  } catch (...) {
    throw std::runtime_error(text(name, " threw an exception"));
  }
}

void Invocation::check(const char* name, Status status) {
  if (context_.refusal) std::rethrow_exception(context_.refusal);
  if (status == Status::success) return;
  std::string message = text(name, " gave status ", static_cast<int>(status));
  // After a refusal, the library's last message may be an old one.
  if (const char* meaning = meaning_of(status)) {
    message += meaning;
  } else if (auto* last_error = reinterpret_cast<Text (*)()>(functions_.find("diopiGetLastErrorString"))) {
    if (const Text detail = last_error()) message += text(": ", detail);
  }
  throw std::runtime_error(message);
}

void unary(Invocation& call) { call(call.mapped(FUNCTION(diopiAbs)), call.flat(call.out()), call.flat(call.in(0))); }

void apply_binary(Invocation& call, Output out, Input x, Input y) {
  const std::string_view name = call.mapped(FUNCTION(diopiMul)).name;
  if (name == "diopiAdd" || name == "diopiSub") {
    const ScalarValue one = integer_scalar(1);
    call(call.mapped(FUNCTION(diopiAdd)), out, x, y, &one);
  } else if (name == "diopiDiv") {
    call(FUNCTION(diopiDiv), out, x, y, Rounding::none);
  } else {
    call(call.mapped(FUNCTION(diopiMul)), out, x, y);
  }
}

}  // namespace onefold::diopi
