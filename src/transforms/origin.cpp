#include "transforms/origin.h"

#include "core/tensor_state.h"

namespace onefold {

void note_origin(const Tensor& view, const Tensor& base, const Region& region) {
  constexpr int longest_chain = 64;  // `x = x[1:]` in a loop would build one too deep to free
  const std::shared_ptr<const Origin>& above = base.state().origin;
  const int depth = above ? above->depth + 1 : 1;
  if (depth <= longest_chain) view.state().origin = std::make_shared<const Origin>(Origin{base, region, depth});
}

const Origin* live_origin(const Tensor& view) {
  std::shared_ptr<const Origin>& origin = view.state().origin;
  if (origin && origin->base.state().references == 1 && live_origin(origin->base) == nullptr) origin = nullptr;
  return origin.get();
}

bool is_view_of(const Tensor& view, const Tensor& base, const Region& region) {
  const TensorState& state = view.state();
  if (!state.origin || (state.aliases && state.aliases->outdated)) return false;
  return &state.origin->base.state() == &base.state() && state.origin->region == region;
}

}  // namespace onefold
