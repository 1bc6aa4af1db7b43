#include "backends/cpu/fourier/block_transform.h"

#include <cstring>
#include <numeric>

#include "core/allocator.h"
#include "graph/fourier.h"

namespace onefold::fourier {
namespace {

constexpr std::int64_t cached_bytes = 24 << 10;  // a part of a block this small stays in the first-level cache

std::int64_t padded(std::int64_t length) {
  return is_smooth(length, largest_radix) ? length : convolution_length(length);
}

/// Two passes of radix 4 are cheaper than those of 8 and 2.
int first_radix(std::int64_t length) {
  if (length % 8 == 0 && length % 32 != 16) return 8;
  if (length % 4 == 0) return 4;
  int radix = 2;
  while (length % radix != 0) ++radix;
  return radix;
}

/// With the digits of each position reversed. The passes have sign -1, so sign 1 negates the positions too.
std::vector<std::int32_t> slots_for(const std::vector<Pass>& passes, std::int64_t length, std::int64_t sign) {
  std::vector<std::int32_t> slots(2 * length + 2);
  for (std::int64_t j = 0; j <= length; ++j) {
    std::int64_t rest = (length - sign * j) % length, place = j == length ? j : 0;
    for (auto pass = passes.rbegin(); pass != passes.rend(); rest /= pass++->radix)
      place += rest % pass->radix * pass->span;
    slots[2 * j] = static_cast<std::int32_t>(2 * place);
    slots[2 * j + 1] = static_cast<std::int32_t>(2 * place + 1);
  }
  return slots;
}

}  // namespace

BlockTransform::BlockTransform(const Kernels& kernels, std::int64_t length, std::int64_t sign)
    : kernels_(kernels), length_(length), padded_(padded(length)), in_order_(2 * length + 2) {
  for (std::int64_t span = 1; span < padded_; span *= passes_.back().radix) {
    const int radix = first_radix(padded_ / span), half = radix / 2;
    const auto twiddle = [&](std::int64_t j) {
      return root_of_unity(-(j / (radix - 1)) * (j % (radix - 1) + 1), radix * span);
    };
    const auto root = [&](std::int64_t j) { return root_of_unity((j / half + 1) * (j % half + 1), radix); };
    Pass& pass = passes_.emplace_back(Pass{radix, span});
    if (span > 1) pass.twiddles = tables_.emplace_back(kernels, span * (radix - 1), twiddle).data();
    if (radix % 2 != 0) pass.roots = tables_.emplace_back(kernels, half * half, root).data();
  }
  std::iota(in_order_.begin(), in_order_.end(), 0);
  slots_ = padded_ == length ? slots_for(passes_, length, sign) : in_order_;
  if (padded_ != length) prepare_convolution(sign);
}

/// As 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two products with its
/// conjugate.
void BlockTransform::prepare_convolution(std::int64_t sign) {
  forward_slots_ = slots_for(passes_, padded_, -1);
  inverse_slots_ = slots_for(passes_, padded_, 1);
  const auto chirp = [&](std::int64_t j) { return root_of_unity(sign * j * j, 2 * length_); };
  chirp_ = Factors(kernels_, length_, chirp);
  filter_ = Factors(kernels_, padded_, [&](std::int64_t j) {
    const std::int64_t distance = std::min(j, padded_ - j);
    return distance < length_ ? std::conj(chirp(distance)) : 0;
  });
  const std::int64_t size = kernels_.real_bytes;
  const Lines filter{{filter_.data(), 0, 2 * size}, {filter_.data() + size, 0, 2 * size}, 1, padded_};
  const Allocation block(padded_ * kernels_.term_bytes());
  kernels_.load(filter, block.data(), forward_slots_.data());
  run_passes(block.data(), std::ssize(passes_) - 1);
  kernels_.store(block.data(), 1 / static_cast<double>(padded_), filter);
}

double BlockTransform::cost(const Kernels& kernels, std::int64_t length) {
  const std::int64_t terms = padded(length);
  double each = 0;
  for (std::int64_t rest = terms; rest > 1; rest /= first_radix(rest)) {
    const int radix = first_radix(rest);
    const bool is_cached = rest * kernels.term_bytes() <= cached_bytes;
    each += (radix <= 8 ? 3 + 0.3 * radix : 4 + 0.75 * radix) + (is_cached ? 0 : 3);
  }
  return static_cast<double>(terms) * (terms == length ? each : 2 * each + 8);
}

std::int64_t BlockTransform::bytes() const {
  return (padded_ == length_ ? length_ + 1 : 2 * padded_) * kernels_.term_bytes();
}

void BlockTransform::run_passes(std::byte* block, std::int64_t last) const {
  const Pass& pass = passes_[last];
  const std::int64_t part_bytes = pass.span * kernels_.term_bytes();
  if (last > 0 && pass.radix * part_bytes > cached_bytes) {
    for (int part = 0; part < pass.radix; ++part) run_passes(block + part * part_bytes, last - 1);
  } else {
    for (std::int64_t i = 0; i < last; ++i) kernels_.butterflies(passes_[i], block, pass.radix * pass.span);
  }
  kernels_.butterflies(pass, block, pass.radix * pass.span);
}

void BlockTransform::run(std::byte* block) const {
  if (length_ == 1) return;
  const std::int64_t last = std::ssize(passes_) - 1;
  if (padded_ == length_) return run_passes(block, last);
  std::byte* const spectrum = block + padded_ * kernels_.term_bytes();
  std::memset(spectrum, 0, padded_ * kernels_.term_bytes());
  kernels_.multiply(block, chirp_.data(), nullptr, length_, spectrum, forward_slots_.data());
  run_passes(spectrum, last);
  kernels_.multiply(spectrum, filter_.data(), nullptr, padded_, block, inverse_slots_.data());
  run_passes(block, last);
  kernels_.multiply(block, chirp_.data(), nullptr, length_, block, in_order());
}

}  // namespace onefold::fourier
