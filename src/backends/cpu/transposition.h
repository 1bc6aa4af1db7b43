#pragma once

#include <cstddef>
#include <cstdint>

namespace onefold {

/// A block of words. Strides are in bytes, and each line is dense.
struct Transposition {
  const std::byte* from;
  std::int64_t from_stride;
  std::byte* to;
  std::int64_t to_stride;
  std::int64_t lines;  ///< Of the source.
  std::int64_t length;
};

/// For words of 4 or 8 bytes.
using Transposer = void (*)(const Transposition& block, int word_bytes);

}  // namespace onefold
