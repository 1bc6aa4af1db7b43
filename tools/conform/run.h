#pragma once

#include <cstdint>
#include <optional>

#include "cases.h"
#include "compare.h"

namespace onefold::conform {

struct Target {
  Device device;
  bool is_plugin = false;
};

enum class Verdict : std::uint8_t { native, decomposed, host, wrong };

struct Outcome {
  Verdict verdict;
  std::optional<Fault> fault = std::nullopt;  ///< Present when it is wrong.
};

/// Nothing if the operator does not take such arguments on the CPU either.
std::optional<Outcome> run(const Trial& trial, const Target& target);

}  // namespace onefold::conform
