#include "onefold/ops/random.h"

#include <array>
#include <limits>

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/compare.h"
#include "onefold/ops/logic.h"
#include "ops/random/threefry.h"
#include "ops/support/broadcasting.h"
#include "ops/support/sampling.h"
#include "ops/support/shapes.h"

namespace onefold {

using namespace ops;

namespace {

constexpr std::int32_t top_bit = std::numeric_limits<std::int32_t>::min();

Words words_of(const Tensor& integer) {
  const Tensor wide = convert(integer, DType::int64);
  return {convert(wide >> 32, DType::int32), convert(wide, DType::int32)};
}

Words words_of_argument(const Tensor& integer, const char* name) {
  check(is_integer(integer.dtype()), ErrorKind::dtype, name, " must be an integer, got ", integer.dtype());
  check(integer.ndim() == 0, ErrorKind::shape, name, " must be a number or 0-D, got shape ", integer.shape());
  return words_of(integer);
}

/// A number is refused: it is far more likely a misplaced bound or size than a seed.
Words words_of_key(const Tensor& key) {
  check(key.defined() && !key.is_number(), ErrorKind::dtype, "a key must be a tensor from random.key(seed), got ",
        key.defined() ? "a number" : "none");
  check(key.dtype() == DType::int64, ErrorKind::dtype, "a key must be int64, got ", key.dtype());
  check(key.ndim() == 0, ErrorKind::shape, "a key must be 0-D, got shape ", key.shape());
  return words_of(key);
}

Words words_of_index(const Tensor& index) {
  return index.dtype() == DType::int32 ? Words{convert(0, DType::int32), index} : words_of(index);
}

/// start + (0, 1, ..., count - 1).
Words counters_from(const Words& start, std::int64_t count) {
  const Words steps = words_of_index(primitive::iota(count, counting_dtype(count)));
  const Tensor low = start.low + steps.low;
  // With their top bits flipped, signed words compare as unsigned ones do.
  const Tensor carry = (low ^ top_bit) < (start.low ^ top_bit);
  return {start.high + steps.high + convert(carry, DType::int32), low};
}

/// The mask clears the copies of the sign that a shift to the right brings in.
Tensor rotated_left(const Tensor& word, int count) {
  return (word << count) | ((word >> (32 - count)) & ((std::int64_t{1} << count) - 1));
}

/// Threefry-2x32-20, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
Words threefry(const Words& key, const Words& counter) {
  constexpr std::array rotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys{key.high, key.low, key.high ^ key.low ^ 0x1BD11BDA};
  Words x{counter.high + keys[0], counter.low + keys[1]};
  for (int round = 0; round < 20; ++round) {
    x.high = x.high + x.low;
    x.low = rotated_left(x.low, rotations[round % 8]) ^ x.high;
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x = {x.high + keys[injection % 3], x.low + (keys[(injection + 1) % 3] + injection)};
  }
  return x;
}

Words words_from(const Words& key, const Words& start, const Dims& shape) {
  const std::int64_t count = stretched(start.low, shape).size();  // this checks the shape too
  const Words x = threefry(key, counters_from(start, count));
  return {primitive::reshape(x.high, shape), primitive::reshape(x.low, shape)};
}

}  // namespace

Tensor ops::as_int64(const Words& words) {
  return (convert(words.high, DType::int64) << 32) | (convert(words.low, DType::int64) & 0xffffffff);
}

Words ops::random_words(const Tensor& key, const Dims& shape, bool second) {
  const Words start{convert(second ? top_bit : 0, DType::int32), convert(0, DType::int32)};
  return words_from(words_of_key(key), start, shape);
}

Words ops::random_words_at(const Tensor& key, const Tensor& places) {
  return threefry(words_of_key(key), words_of_index(places));
}

Tensor random_bits(const Dims& shape, const Tensor& seed, const Tensor& offset, Out out) {
  static const Composite op("random_bits", [](const Tensor& seed, const Tensor& offset, const Dims& shape) {
    const Words key = words_of_argument(seed, "seed");
    const Words x = words_from(key, words_of_argument(offset, "offset"), shape);
    return primitive::bitcast(x.high ^ x.low, DType::uint32);
  });
  return op(seed, offset, shape, out);
}

Tensor random::key(const Tensor& seed, Out out) {
  static const Composite op("key", [](const Tensor& seed) { return as_int64(words_of_argument(seed, "seed")); });
  return op(seed, out);
}

Tensor random::split(const Tensor& key, const Dims& shape, Out out) {
  static const Composite op("split",
                            [](const Tensor& key, const Dims& shape) { return as_int64(random_words(key, shape)); });
  return op(key, shape, out);
}

Tensor random::fold_in(const Tensor& key, const Tensor& data, Out out) {
  static const Composite op("fold_in", [](const Tensor& key, const Tensor& data) {
    check(is_integer(data.dtype()), ErrorKind::dtype, "data must be integers, got ", data.dtype());
    return as_int64(threefry(words_of_key(key), words_of(data)));
  });
  return op(key, data, out);
}

}  // namespace onefold

namespace onefold::sampling {

static Operands a_seed(const Dims&) { return {{{}, wide}}; }
static Tensor key_of(const Tensor& seed) { return random::key(seed); }

static const StatedSamples stated([](Sampler& sample) {
  sample("random_bits", a_seed, exact, {{"shape", case_shape}, {"offset", std::int64_t{0xfffffff0}}});
  sample("random.key", a_seed, exact);
  sample("random.split", a_seed, exact, {{"shape", case_shape}}).prepared(key_of);
  sample("random.fold_in", with_key, exact, {{"key", OperandAt{1}}});
});

}  // namespace onefold::sampling
