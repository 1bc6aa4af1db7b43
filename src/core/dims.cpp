#include "onefold/dims.h"

#include <ostream>

#include "onefold/error.h"

namespace onefold {

Dims Dims::filled(int count, std::int64_t value) {
  Dims dims;
  for (int i = 0; i < count; ++i) dims.push_back(value);
  return dims;
}

void Dims::insert(int position, std::int64_t value) {
  push_back(value);
  std::rotate(begin() + position, end() - 1, end());
}

void Dims::erase(int position) {
  std::copy(begin() + position + 1, end(), begin() + position);
  --size_;
}

void Dims::too_many() { fail(ErrorKind::shape, "a tensor has at most ", max_rank, " axes, and this needs more"); }

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '[';
  for (int i = 0; i < dims.size(); ++i) stream << (i == 0 ? "" : ", ") << dims[i];
  return stream << ']';
}

int normalize_axis(std::int64_t axis, int rank) {
  check(axis >= -rank && axis < rank, ErrorKind::axis, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims Axes::normalized(int rank) const {
  Dims named;
  for (const std::int64_t axis : listed_.value_or(Dims())) {
    const int positive = normalize_axis(axis, rank);
    check(!named.contains(positive), ErrorKind::axis, "axis ", positive, " is named twice in ", *listed_);
    named.push_back(positive);
  }
  Dims sorted;
  for (int axis = 0; axis < rank; ++axis) {
    if (!listed_ || named.contains(axis)) sorted.push_back(axis);
  }
  return sorted;
}

}  // namespace onefold
