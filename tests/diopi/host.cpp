// The framework's side of DIOPI, for tests and the benchmark.

#include "host_objects.h"

namespace onefold::diopi {
namespace {

template <class T, class Value>
Status give(T* place, Value value) {
  *place = value;
  return Status::success;
}

}  // namespace

extern "C" {

Status diopiGetTensorDataConst(Input x, const void** data) { return give(data, x->data); }
Status diopiGetTensorShape(Input x, Sizes* shape) { return give(shape, x->shape); }
Status diopiGetTensorStride(Input x, Sizes* strides) { return give(strides, x->strides); }
Status diopiGetTensorDtype(Input x, TypeCode* type) { return give(type, x->type); }
Status diopiGetTensorDevice(Input x, Place* place) { return give(place, x->place); }
Status diopiGetStream(Context context, void** stream) { return give(stream, context->stream); }

Status diopiIsTensorSparse(Input x, bool* is_sparse) { return give(is_sparse, x->parts != nullptr); }
Status diopiGetTensorCrowIndices(Input x, Input* row_starts) { return give(row_starts, x->parts[0]); }
Status diopiGetTensorColIndices(Input x, Input* columns) { return give(columns, x->parts[1]); }
Status diopiGetTensorValues(Input x, Input* values) { return give(values, x->parts[2]); }

Status diopiRequireTensor(Context context, Output* x, const Sizes* shape, const Sizes* /*strides*/, TypeCode type,
                          Place /*place*/) {
  *x = context->allocate(shape, type);
  return *x != nullptr ? Status::success : Status::error;
}

Status diopiGeneratorGetSeedAndOffset(Generator generator, std::uint64_t* seed, std::uint64_t* offset) {
  *seed = generator->seed;
  return give(offset, generator->offset);
}

Status diopiGeneratorSetSeedAndOffset(Generator generator, std::uint64_t seed, std::uint64_t offset) {
  return give(generator, HostGenerator{seed, offset});
}
}

}  // namespace onefold::diopi
