#include "backends/cpu/row_copy.h"

#include <cstring>
#include <limits>

#include "compiler/ir/cost.h"
#include "compiler/schedule/scheduler.h"
#include "compiler/tuning.h"
#include "runtime/parallel.h"

namespace onefold {
namespace {

constexpr std::int64_t least_row_bytes = 128;
constexpr std::int64_t least_bytes = 32 << 10;
constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t most_rows_to_unroll = 4;

/// The starts of its rows, in bytes.
struct Move {
  Access from, to;
};

/// The shift of each gathered row, in elements.
struct Shifts {
  std::unique_ptr<Executable> kernel;
  std::vector<int> buffers;  ///< The plan's number for each of its buffers. It writes to one more.
};

/// The processor follows a long row by itself, and a small copy is in the cache.
std::int64_t rows_to_prefetch(std::int64_t rows, std::int64_t row_bytes) {
  const Tuning& tuned = tuning();
  if (row_bytes > tuned.prefetch_distance || rows * row_bytes <= tuned.most_second_level_bytes) return 0;
  return ceil_div(2 * tuned.prefetch_distance, row_bytes);
}

void prefetch(const std::byte* row, std::int64_t bytes) {
  for (std::int64_t done = 0; done < bytes; done += line_bytes) __builtin_prefetch(row + done);
}

KernelReport report_as(std::string schedule, const Kernel& kernel, std::string_view path, const BufferNamer& name) {
  return {std::move(schedule), std::string(path), text("over ", kernel.extents, ":\n", listing(kernel, name))};
}

/// For a kernel over one dense axis, which stores a constant whose bytes are all alike.
class Fill final : public Executable {
 public:
  Fill(Kernel kernel, std::string_view path) : kernel_(std::move(kernel)), cost_(cost_of(kernel_)), path_(path) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const Access& to = kernel_.accesses[0];
    const std::int64_t size = size_of(kernel_.code[0].dtype);
    const auto work = [&](std::int64_t begin, std::int64_t end) {
      std::memset(buffers[to.buffer] + (to.offset + begin) * size, static_cast<int>(kernel_.code[0].bits & 0xFF),
                  (end - begin) * size);
    };
    parallel_for(kernel_.extents[0], threads_for(cost_), std::cref(work));
  }

  KernelReport report(const BufferNamer& name) const override { return report_as("fill", kernel_, path_, name); }

 private:
  Kernel kernel_;
  std::int64_t cost_;
  std::string_view path_;
};

std::unique_ptr<Executable> compile_fill(const Kernel& given, std::string_view path) {
  if (given.code.size() != 2 || given.code[0].opcode != Opcode::constant || given.code[1].opcode != Opcode::store)
    return nullptr;
  if (given.code[0].bits != 0 && size_of(given.code[0].dtype) > 1) return nullptr;
  Kernel kernel = given;
  coalesce(kernel);
  if (kernel.accesses.size() != 1 || kernel.accesses[0].strides != Dims{1}) return nullptr;
  return std::make_unique<Fill>(std::move(kernel), path);
}

class RowCopy final : public Executable {
 public:
  RowCopy(const Kernel& kernel, const Dims& rows, std::vector<Move> moves, Shifts shifts, int element_bytes,
          std::string_view path)
      : kernel_(kernel),
        rows_(rows),
        element_bytes_(element_bytes),
        row_bytes_(kernel.extents.back() * element_bytes),
        rows_ahead_(rows_to_prefetch(rows_.product(), row_bytes_)),
        cost_(cost_of(kernel)),
        moves_(std::move(moves)),
        shifts_(std::move(shifts)),
        path_(path) {}

  void run(std::byte* const* buffers, std::byte* workspace) const override {
    if (shifts_.kernel) {
      SmallVector<std::byte*, 4> own;
      for (const int buffer : shifts_.buffers) own.push_back(buffers[buffer]);
      own.push_back(workspace);
      shifts_.kernel->run(own.data(), nullptr);
    }
    const auto* const shifts = shifts_.kernel ? reinterpret_cast<const std::int64_t*>(workspace) : nullptr;
    const int threads = threads_for(cost_);
    // Threads share the rows, or where those are few, the bytes of each.
    const bool cuts_rows = rows_.product() < 4L * threads;
    const auto work = [&](std::int64_t begin, std::int64_t end) {
      if (!cuts_rows) return copy(buffers, shifts, begin, end, 0, row_bytes_);
      copy(buffers, shifts, 0, rows_.product(), begin * line_bytes, std::min(end * line_bytes, row_bytes_));
    };
    parallel_for(cuts_rows ? ceil_div(row_bytes_, line_bytes) : rows_.product(), threads, std::cref(work));
  }

  std::int64_t workspace_bytes() const override { return shifts_.kernel ? rows_.product() * size_of(DType::int64) : 0; }

  KernelReport report(const BufferNamer& name) const override { return report_as("copy", kernel_, path_, name); }

 private:
  void copy(std::byte* const* buffers, const std::int64_t* shifts, std::int64_t row, std::int64_t end_row,
            std::int64_t first_byte, std::int64_t end_byte) const {
    const int last = rows_.size() - 1;
    const std::int64_t bytes = end_byte - first_byte;
    while (row < end_row) {
      const Dims place = unravel(row, rows_);
      const std::int64_t count = std::min(rows_[last] - place[last], end_row - row);
      struct Cursor {
        const std::byte* from;
        std::byte* to;
      };
      SmallVector<Cursor, 4> cursors;
      const auto start = [&](const Access& x) {
        return buffers[x.buffer] + x.offset + dot(place, x.strides) + first_byte;
      };
      for (const Move& move : moves_) cursors.push_back({start(move.from), start(move.to)});
      for (std::int64_t i = 0; i < count; ++i) {
        for (std::size_t m = 0; m < moves_.size(); ++m) {
          const auto from = [&](std::int64_t at) {
            return cursors[m].from + at * moves_[m].from.strides[last] +
                   (shifts != nullptr ? shifts[row + at] * element_bytes_ : 0);
          };
          const auto to = [&](std::int64_t at) { return cursors[m].to + at * moves_[m].to.strides[last]; };
          if (rows_ahead_ > 0 && i + rows_ahead_ < count) {
            prefetch(from(i + rows_ahead_), bytes);
            prefetch(to(i + rows_ahead_), bytes);
          }
          std::memmove(to(i), from(i), bytes);
        }
      }
      row += count;
    }
  }

  Kernel kernel_;
  Dims rows_;
  std::int64_t element_bytes_;
  std::int64_t row_bytes_;
  std::int64_t rows_ahead_;
  std::int64_t cost_;
  std::vector<Move> moves_;
  Shifts shifts_;
  std::string_view path_;
};

/// The part of `kernel` that gives `shift`, once for each row. It has no kernel if that varies along a row.
Shifts compile_shifts(Kernel kernel, int shift, const std::function<CompiledProgram(const Program&)>& compile) {
  constexpr int result = std::numeric_limits<int>::max();
  kernel.extents.back() = 1;
  Access place{result, 0, Layout::row_major(kernel.extents).strides};
  place.strides.back() = 0;
  kernel.add(store_of(DType::int64, shift), place);
  kernel = kernel.pruned([](const Access& x) { return x.buffer == result; });
  if (std::ranges::any_of(kernel.accesses, [](const Access& x) { return x.strides.back() != 0; })) return {};
  Shifts shifts;
  for (Access& x : kernel.accesses) {
    if (x.buffer >= 0 && x.buffer != result) x.buffer = find_or_append(shifts.buffers, x.buffer);
  }
  std::ranges::find(kernel.accesses, result, &Access::buffer)->buffer = static_cast<int>(shifts.buffers.size());
  shifts.kernel = compile_fused(kernel, std::vector<BufferFacts>(shifts.buffers.size() + 1), compile, nullptr);
  return shifts;
}

/// Makes a move of each position on a short last axis, so that the inner loop runs along the axis before it.
void unroll_last_axis(Dims& rows, std::vector<Move>& moves) {
  const int last = rows.size() - 1;
  for (std::size_t i = 0, count = moves.size() * (rows[last] - 1); i < count; ++i) {
    Move next = moves[i];
    for (Access* x : {&next.from, &next.to}) x->offset += x->strides[last];
    moves.push_back(next);
  }
  rows.erase(last);
}

bool only_stores_what_it_reads(const Kernel& kernel) {
  return std::ranges::all_of(kernel.code, [&](const Instruction& x) {
    return x.opcode == Opcode::store ? kernel.code[x.operands[0]].reads() && x.dtype == kernel.code.back().dtype
                                     : !x.writes() && x.opcode != Opcode::reduce && x.opcode != Opcode::scan;
  });
}

}  // namespace

std::unique_ptr<Executable> compile_row_copy(const Kernel& given, std::span<const BufferFacts> buffers,
                                             const std::function<CompiledProgram(const Program&)>& compile,
                                             std::string_view path) {
  if (given.code.empty()) return nullptr;
  const DType dtype = given.code.back().dtype;
  const int size = size_of(dtype);
  if (given.extents.product() * size < least_bytes) return nullptr;
  if (std::unique_ptr<Executable> fill = compile_fill(given, path)) return fill;
  // A borrowed bool may hold any byte, and its copy must not.
  if (dtype == DType::bool_ || !only_stores_what_it_reads(given)) return nullptr;
  Kernel kernel = given;
  coalesce(kernel);
  if (kernel.extents.back() * size < least_row_bytes) return nullptr;
  if (kernel.extents.size() == 1) kernel.split_axis(0, kernel.extents[0]);

  const auto in_bytes = [&](Access x) {
    x.offset *= size;
    for (std::int64_t& stride : x.strides) stride *= size;
    return x;
  };
  std::vector<Move> moves;
  int shift = absent;
  for (const Instruction& store : kernel.code) {
    if (!store.writes()) continue;
    const Instruction& read = kernel.code[store.operands[0]];
    const Access& from = kernel.accesses[read.slot];
    const Access& to = kernel.accesses[store.slot];
    if (from.strides.back() != 1 || to.strides.back() != 1) return nullptr;
    moves.push_back({in_bytes(from), in_bytes(to)});
    if (read.opcode == Opcode::gather) shift = read.operands[0];
  }
  // The caller's memory may be an input too, and then all of a point's loads must come before its stores.
  const auto is_fresh = [&](const Move& move) { return buffers[move.to.buffer].fresh_bytes > 0; };
  if (moves.size() > 1 && (shift != absent || !std::ranges::all_of(moves, is_fresh))) return nullptr;
  Shifts shifts = shift != absent ? compile_shifts(kernel, shift, compile) : Shifts();
  if (shift != absent && !shifts.kernel) return nullptr;
  Dims rows = without_last(kernel.extents, 1);
  if (shift == absent && rows.size() > 1 && rows.back() <= most_rows_to_unroll) unroll_last_axis(rows, moves);
  return std::make_unique<RowCopy>(kernel, rows, std::move(moves), std::move(shifts), size, path);
}

}  // namespace onefold
