#include "compiler/legalize/doubling.h"

#include "graph/scan.h"

namespace onefold {

int scan_by_doubling(Builder& builder, int x, Attributes attributes) {
  const std::int64_t axis = attributes[0];
  const Dims whole = builder.shape(x);
  const auto part = [&](std::int64_t first, std::int64_t length) {
    Dims start = Dims::filled(whole.size(), 0);
    Dims shape = whole;
    start[axis] = first;
    shape[axis] = length;
    AttributeList slice;
    for (const Dims& field : {start, Dims::filled(whole.size(), 1), shape}) slice.append(field.begin(), field.end());
    return builder.add(Primitive::slice, {x}, std::move(slice));
  };
  for (std::int64_t reach = 1; reach < whole[axis]; reach *= 2) {
    const std::int64_t rest = whole[axis] - reach;
    const int joined = builder.add(combiner_of(reduction_of_scan(attributes)), {part(0, rest), part(reach, rest)});
    x = builder.add(Primitive::concat, {part(0, reach), joined}, {axis});
  }
  return x;
}

}  // namespace onefold
