#include "compiler/schedule/scans.h"

#include <cmath>
#include <map>

#include "compiler/ir/program.h"

namespace onefold {
namespace {

constexpr std::int64_t enough_rows = 4;  // fewer leave too many threads idle
constexpr std::int64_t longest_lone_row = 262144;
constexpr std::int64_t chunk = 32768;

int compute(Kernel& kernel, Primitive primitive, std::array<int, 3> operands) {
  const DType dtype =
      is_comparison(primitive) ? DType::bool_ : kernel.code[operands[primitive == Primitive::select ? 1 : 0]].dtype;
  return kernel.add({.opcode = Opcode::compute, .dtype = dtype, .primitive = primitive, .operands = operands});
}

int compute(Kernel& kernel, Primitive primitive, int a, int b = absent) {
  return compute(kernel, primitive, {a, b, absent});
}

int identity_for(Kernel& kernel, const Instruction& scan) {
  return kernel.add({.dtype = scan.dtype, .bits = identity_of(scan.reduction, scan.dtype)});
}

/// `kernel`, with `replace(result, scan, number)` for each scan. It is given the scan with its operand in `result`.
template <class Replace>
Kernel with_scans_replaced(const Kernel& kernel, const Replace& replace) {
  Kernel result{kernel.extents, kernel.reduced, {}, kernel.accesses, kernel.checks};
  std::vector<int> numbers;
  for (const Instruction& original : kernel.code) {
    const Instruction x = original.renumbered(numbers);
    numbers.push_back(x.opcode == Opcode::scan ? replace(result, x, static_cast<int>(numbers.size())) : result.add(x));
  }
  return result;
}

/// What `sum` lost of `a + b`, or 0 if it is not finite.
int rounding_error(Kernel& kernel, int a, int b, int sum) {
  const DType dtype = kernel.code[sum].dtype;
  const int taken = compute(kernel, Primitive::sub, sum, a);
  const int of_a = compute(kernel, Primitive::sub, a, compute(kernel, Primitive::sub, sum, taken));
  const int error = compute(kernel, Primitive::add, of_a, compute(kernel, Primitive::sub, b, taken));
  const int infinity = kernel.add({.dtype = dtype, .bits = bits_of(HUGE_VAL, dtype)});
  const int is_finite = compute(kernel, Primitive::lt, compute(kernel, Primitive::abs, error), infinity);
  return compute(kernel, Primitive::select, {is_finite, error, kernel.add({.dtype = dtype})});
}

/// Threads share fixed chunks of each row. They first reduce them, and then scan each from the total before it.
void add_in_chunks(const Kernel& kernel, Scheduler& scheduler) {
  const int last = kernel.extents.size() - 1;
  const std::int64_t whole = kernel.extents[last] / chunk;
  Dims counts = kernel.extents;
  counts[last] = whole + 1;
  std::map<int, Access> before;  // for each scan, the totals before its chunks
  for (int i = 0; i < std::ssize(kernel.code); ++i) {
    if (kernel.code[i].opcode != Opcode::scan) continue;
    const std::int64_t offset = scheduler.reserve(counts.product(), kernel.code[i].dtype);
    before[i] = {Launch::workspace, offset, Layout::row_major(counts).strides};
  }
  // Over [rows..., count, length], from chunk `first` on.
  const auto chunks = [&](std::int64_t first, std::int64_t count, std::int64_t length) {
    Kernel part = kernel;
    for (Access& access : part.accesses) access.offset += first * chunk * access.strides[last];
    part.extents[last] = count * length;
    part.split_axis(last, length);
    part.reduced[last] = 0;
    return part;
  };
  const auto total_before = [&](int scan, std::int64_t first) {
    Access access = before.at(scan);
    access.offset += first;
    access.strides.push_back(0);
    return access;
  };

  Kernel start{counts, Dims::filled(counts.size(), 0)};
  Kernel totals{counts, kernel.reduced};
  const Kernel sums = with_scans_replaced(chunks(0, whole, chunk), [&](Kernel& result, Instruction x, int number) {
    start.add(store_of(x.dtype, identity_for(start, x)), before[number]);
    Instruction running = x;
    running.operands[0] = totals.add(load_of(x.dtype), before[number]);
    totals.add(store_of(x.dtype, totals.add(running)), before[number]);
    x.opcode = Opcode::reduce;
    const int total = result.add(x);
    result.add(store_of(x.dtype, total), total_before(number, 1));
    return total;
  });
  scheduler.launch(std::move(start));
  scheduler.launch(sums.pruned([](const Access& access) { return access.buffer == Launch::workspace; }));
  scheduler.launch(std::move(totals));
  const auto finish = [&](std::int64_t first, std::int64_t count, std::int64_t length) {
    const auto from_total = [&](Kernel& result, const Instruction& x, int number) {
      const int total = result.add(load_of(x.dtype), total_before(number, first));
      return compute(result, combiner_of(x.reduction), total, result.add(x));
    };
    scheduler.launch(with_scans_replaced(chunks(first, count, length), from_total));
  };
  finish(0, whole, chunk);
  if (kernel.extents[last] % chunk != 0) finish(whole, 1, kernel.extents[last] % chunk);
}

}  // namespace

std::string_view add_scans(Kernel kernel, Scheduler& scheduler) {
  const int last = kernel.extents.size() - 1;
  if (kernel.reduced[last] == 0) {
    move_to_end(kernel, static_cast<int>(std::ranges::find(kernel.reduced, 1) - kernel.reduced.begin()));
    move_to_end(kernel, last - 1);
    scheduler.launch(std::move(kernel));
    return "column scan";
  }
  // A chunk's total is summed in another order than its last running sum. Only spare digits keep the two within an ULP.
  const auto rounds = [&](const Instruction& x) { return x.opcode == Opcode::scan && is_compensated(x, kernel.code); };
  if (kept_size(kernel) >= enough_rows || kernel.extents[last] <= longest_lone_row ||
      kernel.extents.size() == max_rank || std::ranges::any_of(kernel.code, rounds)) {
    scheduler.launch(std::move(kernel));
    return "row scan";
  }
  add_in_chunks(kernel, scheduler);
  return "split scan";
}

Kernel with_carries_in_memory(const Kernel& kernel, const std::function<Access(DType)>& reserve) {
  return with_scans_replaced(kernel, [&](Kernel& result, const Instruction& x, int /*number*/) {
    Access row{.strides = Dims::filled(kernel.extents.size(), 0)};
    row.strides[row.strides.size() - 2] = 1;
    const int position = result.add({.opcode = Opcode::iota, .dtype = DType::int64}, row);
    const int is_first = compute(result, Primitive::eq, position, result.add({.dtype = DType::int64}));
    const auto carried = [&](const Access& place) {
      return compute(result, Primitive::select,
                     {is_first, identity_for(result, x), result.add(load_of(x.dtype), place)});
    };
    const Access total_place = reserve(x.dtype);
    const int before = carried(total_place);
    int total = absent;
    if (is_compensated(x, result.code)) {
      const Access error_place = reserve(x.dtype);
      const int term = compute(result, Primitive::add, x.operands[0], carried(error_place));
      total = compute(result, Primitive::add, before, term);
      result.add(store_of(x.dtype, rounding_error(result, before, term, total)), error_place);
    } else {
      total = compute(result, combiner_of(x.reduction), before, x.operands[0]);
    }
    result.add(store_of(x.dtype, total), total_place);
    return total;
  });
}

}  // namespace onefold
