#include "onefold/ops/convolution.h"

#include "images.h"

namespace onefold::conform {
namespace {

/// An image, a weight and a bias.
Shapes layer(const Dims& weight, std::int64_t out_channels) {
  return [=](const Dims& s) { return Operands{{image(s, weight.size() - 2)}, {weight}, {{out_channels}}}; };
}

Operands columns(const Dims& s) { return {{{image(s, 1)[0], 12, 2 * last(s)}}}; }

}  // namespace

// clang-format off
void add_convolution_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"conv1d", [](X x) { return conv1d(x[0], x[1], x[2], {2}, {2}, {2}, 1, x.out); }, layer({5, 2, 3}, 5), summed},
    {"conv2d:dense", [](X x) { return conv2d(x[0], x[1], x[2], {1}, "same", {1}, 1, x.out); }, layer({3, 2, 3, 2}, 3), summed},
    {"conv2d:depthwise", [](X x) { return conv2d(x[0], x[1], x[2], {1, 2}, {1}, {1}, 2, x.out); }, layer({2, 1, 3, 3}, 2), summed},
    {"conv3d", [](X x) { return conv3d(x[0], x[1], x[2], {2, 1, 1}, {1}, {1}, 2, x.out); }, layer({4, 1, 2, 2, 3}, 4), summed},
    {"conv_transpose1d", [](X x) { return conv_transpose1d(x[0], x[1], x[2], {1}, {1}, {0}, 1, {2}, x.out); }, layer({2, 3, 3}, 3), summed},
    {"conv_transpose2d", [](X x) { return conv_transpose2d(x[0], x[1], x[2], {2}, {1}, {1}, 1, {1}, x.out); }, layer({2, 2, 3, 3}, 2), summed},
    {"conv_transpose3d", [](X x) { return conv_transpose3d(x[0], x[1], x[2], {1, 1, 2}, {0}, {0}, 2, {1}, x.out); }, layer({2, 1, 1, 2, 2}, 2), summed},
    {"unfold", [](X x) { return unfold(x[0], {2, 3}, {1}, {1}, {2}, x.out); }, an_image(2), exact},
    {"fold", [](X x) { return fold(x[0], {3, last(x.shape)}, {2, 3}, {1}, {0, 1}, {1}, x.out); }, columns, summed},
  });
}
// clang-format on

}  // namespace onefold::conform
