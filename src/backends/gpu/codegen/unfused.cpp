#include "backends/gpu/codegen/unfused.h"

#include <bit>

#include "backends/gpu/codegen/expressions.h"
#include "compiler/program.h"

namespace onefold::gpu {
namespace {

using Position = std::vector<std::string>;

/// Element access to the operands of one step.
class StepWriter : public Writer {
 public:
  StepWriter(const Target& target, std::span<const BufferFacts> buffers, std::initializer_list<Operand> operands)
      : Writer(target, buffers, reach(operands), usual_group_size(target)) {}

  std::string read(const Operand& x, DType dtype, const Position& at) {
    return load(x.buffer, dtype, bytes(x, dtype, at));
  }
  std::string lvalue(const Operand& x, DType dtype, const Position& at) {
    return place(x.buffer, type_of(dtype), bytes(x, dtype, at));
  }

  /// Gives each element of `shape` a thread, and returns its position.
  Position one_thread_each(const Dims& shape) {
    line("const Index number = (Index)GROUP * ", group_size(), " + THREAD;");
    line("if (number >= ", index(shape.product()), ") return;");
    return unravel("number", shape);
  }

 private:
  static std::int64_t reach(std::initializer_list<Operand> operands) {
    std::int64_t most = 0;
    for (const Operand& x : operands) most = std::max(most, reach_of(x.layout, sizeof(Bits)));
    return most;
  }

  std::string bytes(const Operand& x, DType dtype, const Position& at) {
    return offset(at, x.layout.strides, x.layout.offset, size_of(dtype));
  }
};

Position with(Position position, std::initializer_list<std::string> more) {
  position.insert(position.end(), more);
  return position;
}

std::string sum_of(DType dtype, const std::string& a, const std::string& b) {
  return expression(Primitive::add, dtype, dtype, std::array{a, b});
}

}  // namespace

Dispatch write_matmul(const Matmul& step, const Target& target, std::span<const BufferFacts> buffers) {
  constexpr int each = 4;  // a thread has this many rows and columns of the result
  StepWriter w(target, buffers, {step.a, step.b, step.result});
  const int side = 1 << (std::bit_width(static_cast<unsigned>(w.group_size())) - 1) / 2;
  const int tile = side * each;
  const Dims& shape = step.result.layout.shape;
  const DType dtype = is_half(step.dtype) ? DType::float32 : step.dtype;
  const std::string type = type_of(dtype);
  Dims tiles = without_last(shape, 2);
  const Dims batch = tiles;
  tiles = {batch.product(), ceil_div(shape[batch.size()], tile), ceil_div(shape.back(), tile)};

  w.declare_shared("left", dtype, side * (tile + 1));
  w.declare_shared("right", dtype, side * (tile + 1));
  w.line("const Index group = GROUP, m = ", w.index(shape[batch.size()]), ", n = ", w.index(shape.back()),
         ", k = ", w.index(step.a.layout.shape.back()), ';');
  const Position corner = w.unravel("group", tiles);
  const Position outer = w.unravel(corner[0], batch);
  w.line("const Index top = ", corner[1], " * ", tile, ", edge = ", corner[2], " * ", tile, ';');
  w.line("const i32 x = THREAD % ", side, ", y = THREAD / ", side, " % ", side, ';');
  w.line(type, " sums[", each * each, "] = {0};");
  w.line("for (Index start = 0; start < k; start += ", side, ") {");
  // Neighbouring threads fetch along whichever axis is dense.
  const auto fetch = [&](const char* name, const Operand& operand, bool is_left) {
    const bool depth_is_dense = operand.layout.strides[shape.size() - (is_left ? 1 : 2)] == 1;
    w.line("for (i32 i = THREAD; i < ", side * tile, "; i += ", w.group_size(), ") {");
    w.line("const i32 deep = i ", depth_is_dense ? text("% ", side) : text("/ ", tile), ", wide = i ",
           depth_is_dense ? text("/ ", side) : text("% ", tile), ';');
    w.line("const Index along = ", is_left ? "top" : "edge", " + wide, depth = start + deep;");
    const Position at = is_left ? with(outer, {"along", "depth"}) : with(outer, {"depth", "along"});
    w.line(name, "[deep * ", tile + 1, " + wide] = along < ", is_left ? 'm' : 'n', " && depth < k ? ",
           cast(w.read(operand, step.dtype, at), step.dtype, dtype), " : 0;");
    w.line('}');
  };
  fetch("left", step.a, true);
  fetch("right", step.b, false);
  w.line("BARRIER();");
  w.line("#pragma unroll");
  w.line("for (i32 i = 0; i < ", each * each, "; ++i) {");
  w.line(type, " part = 0;");  // summing in two levels limits the drift
  w.line("for (i32 deep = 0; deep < ", side, "; ++deep) {");
  w.line("part = fma(left[deep * ", tile + 1, " + y + i / ", each, " * ", side, "], right[deep * ", tile + 1,
         " + x + i % ", each, " * ", side, "], part);");
  w.line('}');
  w.line("sums[i] += part;");
  w.line('}');
  w.line("BARRIER();");
  w.line('}');
  w.line("#pragma unroll");
  w.line("for (i32 i = 0; i < ", each * each, "; ++i) {");
  w.line("const Index row = top + y + i / ", each, " * ", side, ", column = edge + x + i % ", each, " * ", side, ';');
  w.line("if (THREAD < ", side * side, " && row < m && column < n) ",
         w.lvalue(step.result, dtype, with(outer, {"row", "column"})), " = sums[i];");
  w.line('}');
  return w.finish(tiles.product());
}

Dispatch write_scatter(const Scatter& step, const Target& target, std::span<const BufferFacts> buffers) {
  constexpr std::int64_t most_threads = 65536;
  constexpr std::int64_t updates_per_owner = 16;
  StepWriter w(target, buffers, {step.index, step.updates, step.target});
  // Along the axis, the places are dealt out among several owners, each of which reads all the indices.
  Dims owners = step.index.layout.shape;
  const std::int64_t length = std::exchange(owners[step.axis], 1);
  const std::int64_t wanted = std::min(most_threads / owners.product(), length / updates_per_owner);
  owners[step.axis] =
      static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, w.group_size())));
  Position at = w.one_thread_each(owners);
  const std::string owner = std::exchange(at[step.axis], "turn");
  w.line("for (Index turn = 0; turn < ", w.index(length), "; ++turn) {");
  w.line("const Index to = (Index)", w.read(step.index, DType::int64, at), ';');
  w.line("if ((to & ", w.index(owners[step.axis] - 1), ") != ", owner, ") continue;");
  w.line("const ", type_of(step.dtype), " update = ", w.read(step.updates, step.dtype, at), ';');
  at[step.axis] = "to";
  const std::string place = w.lvalue(step.target, step.dtype, at);
  w.line(place, " = ", step.mode == ScatterMode::add ? sum_of(step.dtype, place, "update") : "update", ';');
  w.line('}');
  return w.finish(ceil_div(owners.product(), w.group_size()));
}

Dispatch write_scan(const AlongAxis& step, const Target& target, std::span<const BufferFacts> buffers) {
  constexpr std::int64_t least_part = 32;
  StepWriter w(target, buffers, {step.source, step.result});
  const DType dtype = step.dtype;
  const std::string type = type_of(dtype);
  const Dims rows = without_last(step.source.layout.shape, 1);
  const std::int64_t length = step.source.layout.shape.back();
  const auto team = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(length / least_part, 1, w.group_size())));
  const std::int64_t teams = w.group_size() / team;
  // As on the CPU, each sum takes along what the one before lost to rounding.
  const auto add = [&](const std::string& term) {
    w.line("const ", type, " term = ", term, ", next = ", sum_of(dtype, "sum", "term"), ';');
    if (is_floating(dtype))
      w.line("lost = next - next == 0 ? lost + ((sum - (next - (next - sum))) + (term - (next - sum))) : 0;");
    w.line("sum = next;");
  };

  w.declare_shared("sums", dtype, w.group_size());
  w.declare_shared("losses", dtype, w.group_size());
  w.line("const Index team = ", w.index(team), ", member = THREAD % team, number = (Index)GROUP * ", w.index(teams),
         " + THREAD / team;");
  w.line("const Index part = ", w.index(ceil_div(length, team)), ", length = number < ", w.index(rows.product()), " ? ",
         w.index(length), " : 0;");
  w.line("const Index begin = member * part, end = begin + part < length ? begin + part : length;");
  const Position at = with(w.unravel("number", rows), {"i"});
  const std::string element = w.read(step.source, dtype, at);
  w.line(type, " sum = 0, lost = 0;");
  w.line("for (Index i = begin; i < end; ++i) {");
  add(element);
  w.line('}');
  w.line("sums[THREAD] = sum; losses[THREAD] = lost;");
  w.line("BARRIER();");
  w.line("sum = lost = 0;");
  w.line("for (Index before = THREAD - member; before < THREAD; ++before) {");
  w.line("lost += losses[before];");
  add("sums[before]");
  w.line('}');
  w.line("for (Index i = begin; i < end; ++i) {");
  add(element);
  w.line(w.lvalue(step.result, dtype, at), " = sum + lost;");
  w.line('}');
  return w.finish(ceil_div(rows.product(), teams));
}

std::vector<Dispatch> write_argsort(const AlongAxis& step, const Target& target, std::span<const BufferFacts> buffers) {
  const Dims& shape = step.source.layout.shape;
  std::vector<Dispatch> passes;
  Operand before{Launch::workspace, Layout::row_major(shape)};
  for (std::int64_t run = 1; run < shape.back() || passes.empty(); run *= 2) {
    Operand after = before;
    after.layout.offset = shape.product() - before.layout.offset;
    if (2 * run >= shape.back()) after = step.result;
    StepWriter w(target, buffers, {step.source, before, after});
    Position row = w.one_thread_each(shape);
    w.line("const Index i = ", row.back(), ", run = ", w.index(run), ", length = ", w.index(shape.back()), ';');
    row.pop_back();
    const auto fetch = [&](const std::string& name, const std::string& position) {
      w.line("const Index ", name, " = ",
             run == 1 ? position : "(Index)" + w.read(before, DType::int64, with(row, {position})), ';');
      w.line("const ", type_of(step.dtype), ' ', name, "_key = ", w.read(step.source, step.dtype, with(row, {name})),
             ';');
    };
    const auto precedes = [&](std::string a, std::string b) {
      if (step.descending) std::swap(a, b);
      return text('(', a, " < ", b,
                  is_floating(step.dtype) ? text(" || (", b, " != ", b, " && ", a, " == ", a, ')') : "", ')');
    };
    // An element's new place is its rank in its own run, plus its rank in the run that this one merges with.
    fetch("own", "i");
    w.line("const Index pair = i & ~(2 * run - 1), start = (i & ~(run - 1)) ^ run;");
    w.line("Index low = start, high = start + run < length ? start + run : length;");
    w.line("while (low < high) {");
    w.line("const Index middle = low + (high - low) / 2;");
    fetch("other", "middle");
    w.line("const bool is_before = start == pair ? !", precedes("own_key", "other_key"), " : ",
           precedes("other_key", "own_key"), ';');
    w.line("if (is_before) low = middle + 1; else high = middle;");
    w.line('}');
    w.line("const Index to = pair + (i & (run - 1)) + (low - start);");
    w.line(w.lvalue(after, DType::int64, with(row, {"to"})), " = own;");
    passes.push_back(w.finish(ceil_div(shape.product(), w.group_size())));
    before = after;
  }
  return passes;
}

}  // namespace onefold::gpu
