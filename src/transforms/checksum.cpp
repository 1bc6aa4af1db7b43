#include "transforms/checksum.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "core/device_state.h"
#include "core/hash_index.h"
#include "core/long_work.h"
#include "onefold/ops/arithmetic.h"
#include "onefold/ops/logic.h"
#include "onefold/ops/reduction.h"
#include "transforms/execute.h"

namespace onefold {
namespace {

/// The same places from the lowest up, in the fewest and longest runs, without the repeats of a broadcast.
Layout in_memory_order(const Layout& layout) {
  Dims axes = layout.shape;
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, std::greater(), [&](std::int64_t axis) { return std::abs(layout.strides[axis]); });
  Layout sorted;
  for (const std::int64_t axis : axes) {
    if (layout.strides[axis] == 0) continue;
    sorted.shape.push_back(layout.shape[axis]);
    sorted.strides.push_back(std::abs(layout.strides[axis]));
  }
  return sorted.coalesced();
}

/// Several chains, since each multiply waits for the one before it.
using Lanes = std::array<std::uint64_t, 8>;

void mix_in(Lanes& lanes, const std::byte* bytes, std::int64_t count) {
  const auto mix_word = [&](std::uint64_t& lane, std::int64_t size) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, size);
    lane = mixed(lane, word);
    bytes += size;
    count -= size;
  };
  while (count >= std::int64_t{sizeof(Lanes)}) {
    for (std::uint64_t& lane : lanes) mix_word(lane, 8);
  }
  while (count >= 8) mix_word(lanes[0], 8);
  while (count >= 2) mix_word(lanes[0], 2);
  if (count == 1) mix_word(lanes[0], 1);
}

std::uint64_t host_checksum(const Tensor& tensor) {
  const Value& value = value_of(tensor);
  const int size = size_of(value.type.dtype);
  const std::byte* lowest = value.data + value.layout().span().first * size;
  Layout runs = in_memory_order(value.layout());
  const bool is_dense = !runs.shape.empty() && runs.strides.back() == 1;
  const std::int64_t run_bytes = size * (is_dense ? std::exchange(runs.shape.back(), 1) : 1);
  Lanes lanes{1, 2, 3, 4, 5, 6, 7, 8};
  Dims position = Dims::filled(runs.shape.size(), 0);
  do {
    mix_in(lanes, lowest + dot(position, runs.strides) * size, run_bytes);
  } while (advance(position, runs.shape));
  return mixed_all(0, lanes);
}

Tensor bits_of(const Tensor& x) {
  constexpr DType by_size[] = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  const DType word = *std::ranges::find(by_size, size_of(x.dtype()), [](DType dtype) { return size_of(dtype); });
  return primitive::cast(x.dtype() == DType::bool_ ? x : primitive::bitcast(x, word), DType::uint64);
}

/// Each element is scrambled with its place, so a sum in any order will do.
Tensor device_checksum(const Tensor& x) {
  constexpr std::int64_t odd = 0x2545f4914f6cdd1d;
  const auto part = [&](Primitive which) { return primitive::elementwise(which, {x}); };
  Tensor hash = primitive::cast(primitive::reshape(primitive::iota(x.size(), DType::int64), x.shape()), DType::uint64);
  for (const Tensor& reals :
       is_complex(x.dtype()) ? Tensors{part(Primitive::real), part(Primitive::imag)} : Tensors{x}) {
    hash = hash * odd + bits_of(reals);
    for (const int shift : {32, 29}) hash = (hash ^ (hash >> shift)) * odd;
    hash = hash ^ (hash >> 32);
  }
  return sum(hash);
}

std::shared_ptr<const OperatorState> make_drift() {
  const auto op = std::make_shared<OperatorState>();
  op->name = "checksum";
  op->has_borrowed_name = true;
  op->body = [](std::span<const Tensor> inputs, Attributes /*none*/) {
    Tensor drift = device_checksum(inputs[0]);
    if (inputs[1].defined()) drift = drift ^ inputs[1];
    return Tensors{inputs[2].defined() ? drift | inputs[2] : drift};
  };
  return op;
}

}  // namespace

Tensor checksum_of(const Tensor& x) {
  if (!x.device().is_cpu()) return drift_from({}, x, {});
  const std::uint64_t word = host_checksum(x);
  return Tensor::copy_of(&word, {}, DType::uint64, x.device());
}

Tensor drift_from(const Tensor& checksum, const Tensor& x, const Tensor& earlier) {
  static const std::shared_ptr<const OperatorState> op = make_drift();
  const DeviceScope scope(x.device());
  Tensor drift;
  execute(*op, std::array{x, checksum, earlier}, {}, {&drift, 1});
  return drift;
}

std::uint64_t word_in(const Tensor& checksum) {
  std::uint64_t word = 0;
  const auto read = [&] { checksum.device().state().download(&word, value_of(checksum).data, sizeof word); };
  synchronize(checksum.device());
  checksum.device().is_cpu() ? read() : wait_long(read);
  return word;
}

}  // namespace onefold
