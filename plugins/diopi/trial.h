#pragma once

#include <deque>
#include <vector>

#include "context.h"

namespace onefold::diopi {

/// A call in miniature. Only by making a call can one learn that a library refuses it, and Onefold has to know before
/// it plans. The miniature has the call's dtypes, ranks, attributes and kinds of stride, but no axis longer than 2.
class Trial {
 public:
  explicit Trial(const OnefoldCall& call);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  /// Equal for calls of one mapping that have the same miniature.
  const std::vector<Int>& key() const { return key_; }

  /// The call, on zeros in temporaries of the context.
  const OnefoldCall& staged(HostContext& context);

 private:
  struct Operand {
    OnefoldTensor tensor;
    Shape shape;
    Shape strides;
    Int number = 0;
  };

  const OnefoldTensor* shrunk(const OnefoldTensor* x);

  std::deque<Operand> operands_;
  std::vector<const OnefoldTensor*> pointers_;
  OnefoldCall call_;
  std::vector<Int> key_;
};

}  // namespace onefold::diopi
