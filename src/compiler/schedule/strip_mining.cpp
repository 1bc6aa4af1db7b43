#include "compiler/schedule/strip_mining.h"

#include <cstdlib>
#include <numeric>
#include <utility>

#include "compiler/schedule/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t least_lines = 16;  // of a stripe of a matrix

/// Notes that the first stripe touches `place`, and each later one `step` elements further on. It fails if the buffer
/// is already known to move differently.
bool add_access(StripMined& mined, int buffer, const Layout& place, std::int64_t step, DType dtype, bool writes) {
  const auto [low, high] = place.span();
  const StripeAccess access{buffer, dtype, step, high + 1, low >= 0 && high < step, writes};
  if (step < 0) return false;
  const auto known = std::ranges::find(mined.accesses, buffer, &StripeAccess::buffer);
  if (known == mined.accesses.end()) {
    mined.accesses.push_back(access);
    return true;
  }
  known->is_confined &= access.is_confined;
  known->writes |= writes;
  known->end = std::max(known->end, access.end);
  return known->stride == access.stride;
}

/// Leaves the kernel its first stripe along `axis`, and notes its accesses. Partial results have a place for each
/// stripe on that axis.
bool narrow(Kernel& kernel, int axis, std::int64_t count, int first_partial, StripMined& mined) {
  kernel.extents[axis] /= count;
  std::vector<std::int64_t> steps;
  steps.reserve(kernel.accesses.size());
  for (Access& access : kernel.accesses) {
    std::int64_t& stride = access.strides[axis];
    steps.push_back(access.buffer >= first_partial ? std::exchange(stride, 0) : stride * kernel.extents[axis]);
  }
  return std::ranges::all_of(kernel.code, [&](const Instruction& x) {
    if (!x.has_access() || kernel.accesses[x.slot].buffer == Contraction::tile) return true;
    if (x.opcode == Opcode::iota) return steps[x.slot] == 0;
    const Access& access = kernel.accesses[x.slot];
    if (!add_access(mined, access.buffer, {kernel.extents, access.strides, access.offset}, steps[x.slot], x.dtype,
                    x.writes()))
      return false;
    if (x.opcode == Opcode::gather)
      std::ranges::find(mined.accesses, access.buffer, &StripeAccess::buffer)->is_confined = false;
    return true;
  });
}

/// Moves all that follows the kernel's reductions to `mined.combine`. It fails if that is more than one element to a
/// row.
bool stop_at_partials(Kernel& kernel, std::int64_t count, int next_buffer, StripMined& mined) {
  Kernel combine{kernel.extents, kernel.reduced};
  Dims kept = kernel.extents;
  for (int axis = 0; axis < kept.size(); ++axis) {
    if (kernel.reduced[axis] != 0) kept[axis] = combine.extents[axis] = 1;
  }
  combine.extents[0] = count;
  Dims strides = Layout::row_major(kept).strides;
  for (int axis = 1; axis < kept.size(); ++axis) strides[axis] *= kernel.reduced[axis] != 0 ? 0 : 1;
  const auto varies = [&](const Access& access) {
    for (int axis = 0; axis < kept.size(); ++axis) {
      if (kernel.reduced[axis] != 0 && access.strides[axis] != 0) return true;
    }
    return false;
  };

  const std::size_t size = kernel.code.size();
  std::vector<int> in_combine(size, absent);  // for what does not vary along the reduced axes
  std::vector<bool> follows(size);
  for (std::size_t i = 0; i < size; ++i) {
    Instruction instruction = kernel.code[i];
    follows[i] = std::ranges::any_of(instruction.used(), [&](int x) { return follows[x]; });
    if (instruction.opcode == Opcode::reduce) {
      if (follows[i]) return false;
      follows[i] = true;
      const Access partials{next_buffer + static_cast<int>(mined.new_buffer_bytes.size()), 0, strides};
      mined.new_buffer_bytes.push_back(count * kept.product() * size_of(instruction.dtype));
      kernel.add(store_of(instruction.dtype, static_cast<int>(i)), partials);
      instruction.operands[0] = combine.add(load_of(instruction.dtype), partials);
      in_combine[i] = combine.add(instruction);
    } else if (std::ranges::any_of(instruction.used(), [&](int x) { return in_combine[x] == absent; }) ||
               (instruction.has_access() && varies(kernel.accesses[instruction.slot]))) {
      if (follows[i]) return false;
    } else {
      const Instruction copy = instruction.renumbered(in_combine);
      in_combine[i] = copy.has_access() ? combine.add(copy, kernel.accesses[copy.slot]) : combine.add(copy);
    }
  }
  kernel = kernel.pruned([&](const Access& x) { return x.buffer >= next_buffer || varies(x); });
  combine = combine.pruned([](const Access&) { return true; });
  if (!combine.code.empty()) mined.combine = std::move(combine);
  return true;
}

std::optional<StripMined> strip_mine_kernel(Kernel kernel, int axis, std::int64_t count, int next_buffer) {
  const auto move_first = [&](Dims& dims) { std::rotate(dims.begin(), dims.begin() + axis, dims.begin() + axis + 1); };
  move_first(kernel.extents);
  move_first(kernel.reduced);
  for (Access& access : kernel.accesses) move_first(access.strides);
  StripMined mined;
  if (kernel.reduced[0] != 0) {
    if (kernel.has(Opcode::scan)) return std::nullopt;
    // Partial results must be few beside the work that they save.
    if (kernel.extents.product() < least_lines * count * kept_size(kernel)) return std::nullopt;
    if (!stop_at_partials(kernel, count, next_buffer, mined)) return std::nullopt;
  }
  if (!narrow(kernel, 0, count, next_buffer, mined)) return std::nullopt;
  if (kernel.extents[0] == 1) kernel.erase_axis(0);
  mined.first_stripe = std::move(kernel);
  return mined;
}

/// Has the stripes of a summed axis store their sums, and moves the epilogue to `mined.combine`, which adds those.
bool stop_at_partials(Contraction& contraction, int axis, std::int64_t count, int next_buffer, StripMined& mined) {
  Kernel& epilogue = contraction.epilogue;
  Dims order = epilogue.extents;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t i) { return std::abs(main_access(epilogue).strides[i]); });
  Access partials{next_buffer, 0, order};
  Kernel combine{epilogue.extents, epilogue.reduced};
  std::int64_t sums = 1;
  for (const std::int64_t i : order) {
    if (epilogue.reduced[i] != 0) combine.extents[i] = 1;
    partials.strides[i] = epilogue.reduced[i] != 0 ? 0 : std::exchange(sums, sums * epilogue.extents[i]);
  }
  combine.extents[axis] = count;
  partials.strides[axis] = sums;
  // Partial results must be few beside the factors, and beside the memory that they take.
  std::int64_t factors = 0;
  for (const Kernel& loader : contraction.loaders) {
    const auto [low, high] = Layout{loader.extents, main_access(loader).strides}.span();
    factors += high - low;
  }
  if (2 * sums * count > factors) return false;

  const DType dtype = contraction.sum_dtype();
  Kernel storing{epilogue.extents, epilogue.reduced};
  std::vector<int> numbers;
  for (const Instruction& original : epilogue.code) {
    const Instruction x = original.renumbered(numbers);
    if (x.has_access() && epilogue.accesses[x.slot].buffer == Contraction::tile) {
      storing.add(store_of(dtype, storing.add(x, epilogue.accesses[x.slot])), partials);
      const int partial = combine.add(x, partials);
      numbers.push_back(combine.add({.opcode = Opcode::reduce, .dtype = dtype, .operands = {partial, absent, absent}}));
    } else {
      numbers.push_back(x.has_access() ? combine.add(x, epilogue.accesses[x.slot]) : combine.add(x));
    }
  }
  epilogue = std::move(storing);
  mined.combine = std::move(combine);
  mined.new_buffer_bytes = {count * sums * size_of(dtype)};
  return true;
}

std::optional<StripMined> strip_mine_contraction(Contraction contraction, int axis, std::int64_t count,
                                                 int next_buffer) {
  StripMined mined;
  if (contraction.is_summed(axis) && !stop_at_partials(contraction, axis, count, next_buffer, mined))
    return std::nullopt;
  for (Kernel* kernel : contraction.kernels()) {
    if (!narrow(*kernel, axis, count, next_buffer, mined)) return std::nullopt;
    if (kernel->extents[axis] == 1) kernel->erase_axis(axis);
  }
  mined.first_stripe = std::move(contraction);
  return mined;
}

}  // namespace

std::vector<StripMined> strip_mine(const Step& step, std::int64_t count, int next_buffer) {
  std::vector<StripMined> choices;
  const auto keep = [&](std::optional<StripMined> mined) {
    if (mined) choices.push_back(*std::move(mined));
  };
  if (std::holds_alternative<Kernel>(step)) {
    Kernel kernel = std::get<Kernel>(step);
    if (!kernel.has(Opcode::accumulate)) coalesce(kernel);
    for (int axis = 0; axis < kernel.extents.size(); ++axis) {
      if (kernel.extents[axis] % count == 0) keep(strip_mine_kernel(kernel, axis, count, next_buffer));
    }
  }
  const auto* given = std::get_if<Contraction>(&step);
  if (given == nullptr) return choices;
  Contraction contraction = *given;
  coalesce(contraction);
  for (int axis = 0; axis < contraction.extents().size(); ++axis) {
    const std::int64_t extent = contraction.extents()[axis];
    const auto is_dense = [&](const Kernel* kernel) { return main_access(*kernel).strides[axis] == 1; };
    // A stripe must not cut the vectors short.
    if (extent % count == 0 && (extent >= least_lines * count || std::ranges::none_of(contraction.kernels(), is_dense)))
      keep(strip_mine_contraction(contraction, axis, count, next_buffer));
  }
  return choices;
}

int leading_axis(const Contraction& contraction) {
  const Dims& strides = main_access(contraction.epilogue).strides;
  const auto* const longest = std::ranges::max_element(strides);
  return longest == strides.end() || *longest <= 0 ? absent : static_cast<int>(longest - strides.begin());
}

}  // namespace onefold
