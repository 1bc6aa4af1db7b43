#include "onefold/dtype.h"

#include <ostream>

#include "onefold/error.h"

namespace onefold {

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if ((is_complex(a) || is_complex(b)) && (real_dtype(a) == DType::float64 || real_dtype(b) == DType::float64)) {
    return DType::complex128;
  }
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (is_half(a) && is_half(b)) return DType::float32;
  if (is_unsigned(a) == is_unsigned(b)) return size_of(a) > size_of(b) ? a : b;
  const int needed = is_unsigned(a) ? std::max(2 * size_of(a), size_of(b)) : std::max(size_of(a), 2 * size_of(b));
  for (const DType wider : {DType::int16, DType::int32, DType::int64}) {
    if (size_of(wider) == needed) return wider;
  }
  fail(ErrorKind::dtype, "no dtype holds both ", a, " and ", b);
}

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, all_dtypes.size()> names{
      "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return names[static_cast<int>(dtype)];
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name_of(dtype); }

}  // namespace onefold
