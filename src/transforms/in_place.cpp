#include "transforms/in_place.h"

#include <array>
#include <unordered_map>

#include "core/per_thread.h"
#include "transforms/dispatch.h"
#include "transforms/execute.h"
#include "transforms/foreign_writes.h"

namespace onefold {
namespace {

struct Draft {
  std::weak_ptr<Storage> memory;  ///< It keeps the address from being used again.
  std::int64_t size = 0;
  std::int64_t copied = 0;  ///< Elements that tapes have copied since the last write.
};

struct Drafts : std::unordered_map<const Storage*, Draft> {};

Key joined(std::initializer_list<Dims> lists) {
  Key all;
  for (const Dims& list : lists) all.append(list.begin(), list.end());
  return all;
}

/// Calls a primitive out of sight of the tapes.
Tensor unrecorded(Primitive primitive, const Tensor& x, Attributes attributes, Tensor out = {}) {
  execute(primitive_operator(primitive), {&x, 1}, attributes, {&out, 1});
  return out;
}

Tensor unrecorded_copy(const Tensor& x, Tensor out = {}) {
  return unrecorded(Primitive::cast, x, Key{static_cast<int>(x.dtype()), static_cast<int>(CastMode::exact)},
                    std::move(out));
}

}  // namespace

Tensor overwrite_in_place(const Tensor& base, const Region& region, const Tensor& values) {
  check_up_to_date(values);
  unrecorded_copy(values, unrecorded(Primitive::slice, base, joined({region.start, region.step, region.shape})));
  Tensor result = make_tensor(value_of(base));
  value_of(result).identity = 0;
  show_to_tapes(primitive_operator(Primitive::overwrite), std::array{base, values}, joined({region.start, region.step}),
                {&result, 1});
  return result;
}

Tensor overwrite_draft(const Tensor& base, const Region& region, const Tensor& values) {
  if (open_traces() > 0) {
    const bool replaces_all = region.shape == base.shape() && region.step == Dims::filled(base.ndim(), 1);
    return replaces_all ? values : primitive::overwrite(base, values, region.start, region.step);
  }
  const bool is_free = is_in_draft(base) && !is_lent(base) && !value_of(base).layout().may_overlap_itself();
  Tensor result = is_free ? overwrite_in_place(base, region, values)
                          : primitive::overwrite(base, values, region.start, region.step);
  const std::shared_ptr<Storage>& memory = value_of(result).storage;
  per_thread<Drafts>()[memory.get()] = {memory, result.size()};
  return result;
}

bool is_in_draft(const Tensor& tensor) {
  const auto& drafts = per_thread<Drafts>();
  return !drafts.empty() && drafts.contains(value_of(tensor).storage.get());
}

Tensor kept_from_draft(const Tensor& tensor) {
  auto& drafts = per_thread<Drafts>();
  const auto draft = drafts.find(value_of(tensor).storage.get());
  draft->second.copied += tensor.size();
  if (draft->second.copied >= draft->second.size) {
    drafts.erase(draft);
    return make_tensor(value_of(tensor));
  }
  Tensor copy = unrecorded_copy(tensor);
  value_of(copy).identity = value_of(tensor).identity;
  return copy;
}

void forget_drafts() {
  auto& drafts = per_thread<Drafts>();
  if (!drafts.empty()) drafts = {};
}

}  // namespace onefold
