#include "onefold/ops/interpolation.h"

#include "images.h"

namespace onefold::conform {

// clang-format off
void add_interpolation_entries(std::vector<Entry>& table) {
  // A place's rounding error grows with the size of its axis.
  const auto with_a_grid = [](const Dims& s) { return Operands{{{first(s), 2, 3, 4}}, {{first(s), 2, last(s) % 50, 2}, unit}}; };
  // The places that these sizes give are exact in float32, which is all that some devices have.
  table.insert(table.end(), {
    {"interpolate:nearest", [](X x) { return interpolate(x[0], {}, {2, 1.7}, "nearest", false, false, x.out); }, an_image(2), exact},
    {"interpolate:bilinear", [](X x) { return interpolate(x[0], {9, 17}, {}, "bilinear", true, false, x.out); }, an_image(2), cancelling},
    {"interpolate:bicubic", [](X x) { return interpolate(x[0], {}, {2}, "bicubic", false, false, x.out); }, an_image(2), cancelling},
    {"lerp", [](X x) { return lerp(x[0], x[1], x[2], x.out); }, alike({small, small, unit}), cancelling},
    {"grid_sample", [](X x) { return grid_sample(x[0], x[1], "bilinear", "zeros", false, x.out); }, with_a_grid, cancelling},
  });
}
// clang-format on

}  // namespace onefold::conform
