#pragma once

#include <cstdint>
#include <span>

#include "onefold/tensor.h"

namespace onefold {

/// While one of these lives, the memory that any thread writes through `out` is logged. Going by address rather than
/// by tensor also catches a write through a second borrowing of the same memory.
class WriteLog {
 public:
  using Time = std::uint64_t;

  WriteLog();
  WriteLog(const WriteLog&) = delete;
  WriteLog& operator=(const WriteLog&) = delete;
  ~WriteLog();

  /// Whether any lives.
  static bool is_on();
  static void note_writes(std::span<const Tensor> tensors);
  /// It moves on with each logged write.
  static Time now();
  static bool any_written_since(Time time, std::span<const Tensor> tensors);

 private:
  Time start_;
};

}  // namespace onefold
