#include "onefold/ops/interpolation.h"

#include "images.h"

namespace onefold::conform {

// clang-format off
void add_interpolation_entries(std::vector<Entry>& table) {
  // The places that these sizes give are exact in float32, which is all that some devices have.
  table.insert(table.end(), {
    {"interpolate:nearest", [](X x) { return interpolate(x[0], {}, {2, 1.7}, "nearest", false, false, x.out); }, an_image(2), exact},
    {"interpolate:bilinear", [](X x) { return interpolate(x[0], {9, 17}, {}, "bilinear", true, false, x.out); }, an_image(2), cancelling},
    {"interpolate:bicubic", [](X x) { return interpolate(x[0], {}, {2}, "bicubic", false, false, x.out); }, an_image(2), cancelling},
  });
}
// clang-format on

}  // namespace onefold::conform
