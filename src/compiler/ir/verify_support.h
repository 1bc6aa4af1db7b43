#pragma once

#include "compiler/ir/verify.h"

namespace onefold {

template <class... Parts>
void expect(bool holds, const Parts&... parts) {
  if (!holds) throw InvalidIr(text(parts...));
}

/// Runs `verify`, and puts `where` in front of its fault. The rules of primitives throw `Error`s, which count too.
template <class... Parts>
void within(const std::function<void()>& verify, const Parts&... where) {
  try {
    verify();
  } catch (const InvalidIr& fault) {
    throw InvalidIr(text(where..., ": ", fault.what()));
  } catch (const Error& fault) {
    throw InvalidIr(text(where..., ": ", fault.what()));
  }
}

/// The bytes [begin, end) of a buffer.
struct ByteRange {
  std::int64_t begin = 0, end = 0;

  /// From the lowest element to the highest. `unit` is the bytes in a step of the offset and the strides.
  static ByteRange of(const Layout& layout, std::int64_t unit, std::int64_t element_bytes) {
    if (layout.shape.product() == 0) return {};
    const auto [first, last] = layout.span();
    return {first * unit, last * unit + element_bytes};
  }

  void expect_inside(const ByteRange& whole, std::string_view buffer) const {
    expect(begin >= whole.begin && end <= whole.end, "it touches bytes [", begin, ", ", end, ") of ", buffer,
           ", which has [", whole.begin, ", ", whole.end, ')');
  }
};

}  // namespace onefold
