// What a vendor's library calls. It is never given a generator or a sparse tensor.

#include "host_functions.h"

#include <algorithm>
#include <numeric>

#include "context.h"

namespace onefold::diopi {
namespace {

template <class T, class Value>
Status give(T* place, Value value) {
  *place = static_cast<T>(value);
  return Status::success;
}

Shape checked(const Sizes& given) {
  const auto is_negative = [](Int value) { return value < 0; };
  if (given.count < 0 || std::any_of(given.values, given.values + given.count, is_negative)) {
    throw std::runtime_error("it asked for a tensor with a negative size or stride");
  }
  return {given.values, given.values + given.count};
}

/// Libraries abort on a failing status here, or use the null handle. They do let an exception pass, as DIPU throws one.
Output require(Context context, const Sizes& shape, const Sizes* strides, TypeCode type, Place place) {
  try {
    // An empty list of strides means row-major too.
    const bool has_strides = strides != nullptr && strides->count > 0;
    if (width_of(type) == 0 || (has_strides && strides->count != shape.count)) {
      throw std::runtime_error("it asked for a tensor of an unknown dtype, or with strides for another rank");
    }
    const Shape extents = checked(shape);
    return context->temporary(type, extents, has_strides ? checked(*strides) : row_major(extents), place);
  } catch (...) {
    context->refusal = std::current_exception();
    throw;
  }
}

}  // namespace

// Libraries ask about absent tensors too.
#define GIVE(place, value) return x != nullptr ? give(place, value) : Status::error

extern "C" {

Status diopiGetTensorData(Output x, void** data) { GIVE(data, x->data); }
Status diopiGetTensorDataConst(Input x, const void** data) { GIVE(data, x->data); }
Status diopiGetTensorShape(Input x, Sizes* shape) { GIVE(shape, sizes(x->shape)); }
Status diopiGetTensorStride(Input x, Sizes* strides) { GIVE(strides, sizes(x->strides)); }
Status diopiGetTensorDtype(Input x, TypeCode* type) { GIVE(type, x->type); }
Status diopiGetTensorDevice(Input x, Place* place) { GIVE(place, x->place); }
Status diopiGetTensorDeviceIndex(Input x, std::int8_t* index) { GIVE(index, HostContext::current_index()); }
Status diopiGetTensorElemSize(Input x, Int* bytes) { GIVE(bytes, width_of(x->type)); }
Status diopiGetTensorStoragePtr(Input x, void** start) { GIVE(start, x->storage.start); }
Status diopiGetTensorStorageNbytes(Input x, std::size_t* bytes) { GIVE(bytes, x->storage.bytes); }
Status diopiIsTensorSparse(Input x, bool* is_sparse) { GIVE(is_sparse, false); }

Status diopiGetTensorStorageOffset(Input x, Int* offset) {
  GIVE(offset, (x->data - x->storage.start) / width_of(x->type));
}

Status diopiGetTensorNumel(Input x, Int* count) {
  GIVE(count, std::accumulate(x->shape.begin(), x->shape.end(), Int{1}, std::multiplies<>()));
}

Text diopiGetVersion() { return "DIOPI Version: 1.0.0"; }
Status diopiGetCurrentDeviceIndex(std::int8_t* index) { return give(index, HostContext::current_index()); }
Status diopiGetStream(Context context, void** stream) { return give(stream, context->runtime.stream()); }
Status diopiGeneratorGetState(Context, Generator, Output* /*state*/) { return Status::not_implemented; }
Status diopiGeneratorSetState(Generator, Input /*state*/) { return Status::not_implemented; }
Status diopiRecordStart(Text /*name*/, void** record) { return give(record, nullptr); }
Status diopiRecordEnd(void** /*record*/) { return Status::success; }

Status diopiRequireTensor(Context context, Output* x, const Sizes* shape, const Sizes* strides, TypeCode type,
                          Place place) {
  return give(x, require(context, *shape, strides, type, place));
}

Status diopiRequireBuffer(Context context, Output* x, Int bytes, Place place) {
  try {
    return give(x, require(context, {&bytes, 1}, nullptr, TypeCode::int8, place));
  } catch (const OutOfMemory&) {
    // For its workspace, Ascend's port aborts on a status and on an exception alike. A null address gets as far as the
    // toolkit, which refuses it before it launches anything.
    return give(x, context->view(nullptr, TypeCode::int8, {0}, {1}));
  }
}
}

}  // namespace onefold::diopi
