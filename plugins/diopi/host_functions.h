// The rest of what a DIOPI host gives, beyond the functions that Onefold's own library calls.
#pragma once

#include <cstddef>

#include "adaptors/diopi/abi.h"

namespace onefold::diopi {
extern "C" {

Status diopiGetTensorNumel(Input tensor, Int* count);

[[gnu::weak]] Text diopiGetVersion();
[[gnu::weak]] Status diopiGetTensorElemSize(Input tensor, Int* bytes);
[[gnu::weak]] Status diopiGetTensorStoragePtr(Input tensor, void** start);
/// In elements.
[[gnu::weak]] Status diopiGetTensorStorageOffset(Input tensor, Int* offset);
[[gnu::weak]] Status diopiGetTensorStorageNbytes(Input tensor, std::size_t* bytes);
[[gnu::weak]] Status diopiGetTensorDeviceIndex(Input tensor, std::int8_t* index);
[[gnu::weak]] Status diopiRequireBuffer(Context context, Output* tensor, Int bytes, Place place);
[[gnu::weak]] Status diopiGeneratorGetState(Context context, Generator generator, Output* state);
[[gnu::weak]] Status diopiGeneratorSetState(Generator generator, Input state);
[[gnu::weak]] Status diopiRecordStart(Text name, void** record);
[[gnu::weak]] Status diopiRecordEnd(void** record);
}
}  // namespace onefold::diopi
