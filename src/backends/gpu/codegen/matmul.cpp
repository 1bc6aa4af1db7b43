#include <bit>

#include "backends/gpu/codegen/step_writer.h"
#include "backends/gpu/codegen/unfused.h"

namespace onefold::gpu {

void write_matmul(const Matmul& step, Passes& passes) {
  constexpr int each = 4;  // a thread has this many rows and columns of the result
  StepWriter w(passes, {step.a, step.b, step.result});
  const int side = 1 << (std::bit_width(static_cast<unsigned>(w.group_size())) - 1) / 2;
  const int tile = side * each;
  const Dims& shape = step.result.layout.shape;
  const DType dtype = step.result_dtype();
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
  w.launch(tiles.product());
}

}  // namespace onefold::gpu
