#include "ops/support/sample_operands.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"

namespace onefold::sampling {

std::int64_t first(const Dims& s) { return s.empty() ? 1 : s[0]; }
std::int64_t channels(const Dims& s) { return s.size() < 2 ? 1 : s[1]; }
std::int64_t rows(const Dims& s) { return s.size() < 2 ? 1 : s[s.size() - 2]; }
std::int64_t last(const Dims& s) { return s.empty() ? 1 : s.back(); }

Dims ending(const Dims& s, const Dims& tail) {
  Dims shape = s;
  for (int i = 0; i < tail.size() && !shape.empty(); ++i) shape.erase(shape.size() - 1);
  for (const std::int64_t size : tail) shape.push_back(size);
  return shape;
}

Operand positions(const Dims& shape, std::int64_t size, bool from_the_end) {
  const auto count = static_cast<double>(size);
  const ValueRange range{.low = from_the_end ? -count : 0, .high = count - 1, .refused = size};
  return {size == 0 ? ending(shape, {0}) : shape, range, DType::int64};
}

Operand a_key() { return {{}, wide, DType::int64}; }

Operands with_vector(const Dims& s) { return {{s}, {{last(s)}}}; }
Operands with_key(const Dims& s) { return {{s}, a_key()}; }
Operands with_positions_and_row(const Dims& s) { return {{s, wide}, positions({9}, first(s)), {{last(s)}, wide}}; }
Operands with_mask_and_value(const Dims& s) { return {{s, wide}, {s, unit, DType::bool_}, {{}, wide}}; }

Dims image(const Dims& s, int rank) {
  Dims shape{s.size() > 2 ? s[0] : 1, 2};
  if (rank > 2) shape.push_back(3);
  if (rank > 1) shape.push_back(rows(s));
  shape.push_back(last(s));
  if (s.contains(0)) {  // only a batch may be empty
    for (std::int64_t& size : shape) size = size == 0 ? 4 : size;
    shape[0] = 0;
  }
  return shape;
}

Operand matrices(const Dims& s, std::int64_t height, std::int64_t width) {
  if (s.empty()) return {s, unit};
  return {ending(s, last(s) == 0 ? Dims{0, 0} : Dims{height, width}), unit};
}

Operands square_matrices(const Dims& s) { return {matrices(s, 3, 3)}; }
Operands tall_matrices(const Dims& s) { return {matrices(s, 4, 3)}; }

Tensor regular(const Tensor& x) {
  const DeviceScope scope(x.device());
  return x + eye(x.shape(-2), x.shape(-1), 0, x.dtype()) * astype(arange(1, x.shape(-1) + 1) * 6, x.dtype());
}

}  // namespace onefold::sampling
