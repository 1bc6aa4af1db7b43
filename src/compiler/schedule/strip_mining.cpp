#include "compiler/schedule/strip_mining.h"

#include "compiler/schedule/scheduler.h"

namespace onefold {
namespace {

constexpr std::int64_t least_lines = 16;  // of a stripe of a matrix

/// Notes that the first stripe touches `place`, and each later one `step` elements further on. It fails if the buffer
/// is already known to move differently.
bool add_access(StripMined& mined, int buffer, const Layout& place, std::int64_t step, DType dtype, bool writes) {
  const auto [low, high] = place.span();
  const StripeAccess access{buffer, step * size_of(dtype), low >= 0 && high < step, writes};
  const auto known = std::ranges::find(mined.accesses, buffer, &StripeAccess::buffer);
  if (known == mined.accesses.end()) {
    mined.accesses.push_back(access);
    return true;
  }
  known->is_confined &= access.is_confined;
  known->writes |= writes;
  return known->stride == access.stride;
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
    // Partial results must be few beside the work that they save.
    if (kernel.extents.product() < least_lines * count * kept_size(kernel)) return std::nullopt;
    if (!stop_at_partials(kernel, count, next_buffer, mined)) return std::nullopt;
  }
  kernel.extents[0] /= count;
  std::vector<std::int64_t> steps;
  steps.reserve(kernel.accesses.size());
  for (Access& access : kernel.accesses) {
    const bool is_partial = access.buffer >= next_buffer;
    steps.push_back(is_partial ? std::exchange(access.strides[0], 0) : access.strides[0] * kernel.extents[0]);
  }
  for (const Instruction& instruction : kernel.code) {
    if (!instruction.has_access()) continue;
    const Access& access = kernel.accesses[instruction.slot];
    if (instruction.opcode == Opcode::iota) {
      if (steps[instruction.slot] != 0) return std::nullopt;
      continue;
    }
    const Layout place{kernel.extents, access.strides, access.offset};
    if (!add_access(mined, access.buffer, place, steps[instruction.slot], instruction.dtype, instruction.writes()))
      return std::nullopt;
    if (instruction.opcode == Opcode::gather)
      std::ranges::find(mined.accesses, access.buffer, &StripeAccess::buffer)->is_confined = false;
  }
  if (kernel.extents[0] == 1) kernel.erase_axis(0);
  mined.first_stripe = std::move(kernel);
  return mined;
}

/// Along one axis of each operand, or none where that is `absent`. Without one for the result, it is the summed axis.
std::optional<StripMined> strip_mine_product(Matmul product, const std::array<int, 3>& axes, std::int64_t count,
                                             int next_buffer) {
  const DType result_dtype = product.result_dtype();
  const auto narrow = [&](Operand& x, int axis) {
    return axis == absent ? 0 : (x.layout.shape[axis] /= count) * x.layout.strides[axis];
  };
  const std::int64_t a_step = narrow(product.a, axes[0]);
  const std::int64_t b_step = narrow(product.b, axes[1]);
  std::int64_t result_step = narrow(product.result, axes[2]);
  StripMined mined;
  if (axes[2] == absent) {
    result_step = product.result.layout.shape.product();
    if (2 * result_step > product.a.layout.shape.product() + product.b.layout.shape.product()) return std::nullopt;
    Kernel& combine = mined.combine.emplace(Kernel{{count, result_step}, {1, 0}});
    const int partial = combine.add(load_of(result_dtype), {next_buffer, 0, {result_step, 1}});
    const int sum =
        combine.add({.opcode = Opcode::reduce, .dtype = result_dtype, .operands = {partial, absent, absent}});
    combine.add(store_of(result_dtype, sum), {product.result.buffer, product.result.layout.offset, {0, 1}});
    mined.new_buffer_bytes = {count * result_step * size_of(result_dtype)};
    product.result = {next_buffer, Layout::row_major(product.result.layout.shape)};
  }
  if (!add_access(mined, product.a.buffer, product.a.layout, a_step, product.dtype, false) ||
      !add_access(mined, product.b.buffer, product.b.layout, b_step, product.dtype, false) ||
      !add_access(mined, product.result.buffer, product.result.layout, result_step, result_dtype, true)) {
    return std::nullopt;
  }
  mined.first_stripe = product;
  return mined;
}

}  // namespace

std::vector<StripMined> strip_mine(const Step& step, std::int64_t count, int next_buffer) {
  std::vector<StripMined> choices;
  const auto keep = [&](std::optional<StripMined> mined) {
    if (mined) choices.push_back(*std::move(mined));
  };
  if (const auto* kernel = std::get_if<Kernel>(&step)) {
    for (int axis = 0; axis < kernel->extents.size(); ++axis) {
      if (kernel->extents[axis] % count == 0) keep(strip_mine_kernel(*kernel, axis, count, next_buffer));
    }
  }
  const auto* product = std::get_if<Matmul>(&step);
  if (product == nullptr) return choices;
  const Dims& shape = product->a.layout.shape;
  const int rows = shape.size() - 2;
  const int depth = rows + 1;
  const int axis = leading_axis(*product);
  if (axis < rows) {
    if (shape[axis] % count == 0) keep(strip_mine_product(*product, {axis, axis, axis}, count, next_buffer));
    return choices;
  }
  if (shape[rows] % count == 0 && shape[rows] >= least_lines * count)
    keep(strip_mine_product(*product, {rows, absent, rows}, count, next_buffer));
  // bfloat16 is summed in pairs.
  const std::int64_t unit = product->dtype == DType::bfloat16 ? 2 : 1;
  if (shape[depth] % (unit * count) == 0 && shape[depth] >= least_lines * count)
    keep(strip_mine_product(*product, {depth, rows, absent}, count, next_buffer));
  return choices;
}

int leading_axis(const Matmul& product) {
  const Dims& shape = product.result.layout.shape;
  int axis = 0;
  while (axis < shape.size() - 2 && shape[axis] == 1) ++axis;
  return axis;
}

}  // namespace onefold
