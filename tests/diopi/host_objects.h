// What the handles of the test host point to. diopi_host.py mirrors these.
#pragma once

#include "abi.h"

namespace onefold::diopi {

struct HostTensor {
  void* data;
  Sizes shape;
  Sizes strides;
  TypeCode type;
  Place place;
  Inputs parts;  ///< Of a sparse matrix: its row starts, columns and values.
};

struct HostContext {
  void* stream;
  Output (*allocate)(const Sizes* shape, TypeCode type);
};

struct HostGenerator {
  std::uint64_t seed;
  std::uint64_t offset;
};

}  // namespace onefold::diopi
