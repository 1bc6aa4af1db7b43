#pragma once

#include <bit>

#include "core/element.h"

// Half types as float32, without branches, so that loops over them vectorise.
namespace onefold {

inline float widen(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

inline float widen(Float16 value) {
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t magnitude = value.bits & 0x7fffU;
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const std::uint32_t rebiased = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255U - 31 : 127U - 15) << 23);
  return std::bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : rebiased));
}

}  // namespace onefold
