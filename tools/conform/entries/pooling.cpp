#include "onefold/ops/pooling.h"

#include "images.h"

namespace onefold::conform {

// clang-format off
void add_pooling_entries(std::vector<Entry>& table) {
  constexpr Traits indices{.has_out = false};
  table.insert(table.end(), {
    {"max_pool1d", [](X x) { return max_pool1d(x[0], {3}, {1}, {2}, {2}, false, x.out); }, an_image(1), extreme},
    {"max_pool2d", [](X x) { return max_pool2d(x[0], {3}, {2}, {1}, {1}, true, x.out); }, an_image(2), extreme},
    {"max_pool3d", [](X x) { return max_pool3d(x[0], {2}, {}, {0}, {1}, true, x.out); }, an_image(3), extreme},
    {"max_pool1d_with_indices", [](X x) { return max_pool1d_with_indices(x[0], {30}, {7}, {15})[1]; }, an_image(1), indices},
    {"max_pool2d_with_indices", [](X x) { return max_pool2d_with_indices(x[0], {3}, {2}, {1})[1]; }, an_image(2), indices},
    {"max_pool3d_with_indices", [](X x) { return max_pool3d_with_indices(x[0], {2}, {}, {1})[1]; }, an_image(3), indices},
    {"avg_pool1d", [](X x) { return avg_pool1d(x[0], {30}, {7}, {15}, false, true, {}, x.out); }, an_image(1), summed},
    {"avg_pool2d", [](X x) { return avg_pool2d(x[0], {3}, {2}, {1}, true, false, {}, x.out); }, an_image(2), summed},
    {"avg_pool3d", [](X x) { return avg_pool3d(x[0], {2}, {}, {1}, false, true, 3, x.out); }, an_image(3), summed},
    {"adaptive_avg_pool1d", [](X x) { return adaptive_avg_pool1d(x[0], {5}, x.out); }, an_image(1), summed},
    {"adaptive_avg_pool2d", [](X x) { return adaptive_avg_pool2d(x[0], {1}, x.out); }, an_image(2), summed},
    {"adaptive_avg_pool3d", [](X x) { return adaptive_avg_pool3d(x[0], {2, -1, 3}, x.out); }, an_image(3), summed},
    {"adaptive_max_pool1d", [](X x) { return adaptive_max_pool1d(x[0], {1}, x.out); }, an_image(1), extreme},
    {"adaptive_max_pool2d", [](X x) { return adaptive_max_pool2d(x[0], {2, 5}, x.out); }, an_image(2), extreme},
    {"adaptive_max_pool3d", [](X x) { return adaptive_max_pool3d(x[0], {2, 1, -1}, x.out); }, an_image(3), extreme},
    {"adaptive_max_pool1d_with_indices", [](X x) { return adaptive_max_pool1d_with_indices(x[0], {5})[1]; }, an_image(1), indices},
    {"adaptive_max_pool2d_with_indices", [](X x) { return adaptive_max_pool2d_with_indices(x[0], {2, 5})[1]; }, an_image(2), indices},
    {"adaptive_max_pool3d_with_indices", [](X x) { return adaptive_max_pool3d_with_indices(x[0], {1})[1]; }, an_image(3), indices},
  });
}
// clang-format on

}  // namespace onefold::conform
