#include "onefold/ops/detection.h"

#include "../call.h"
#include "../conventions.h"
#include "onefold/ops/creation.h"

namespace onefold::diopi {
namespace {

Tensor regions(X x, X boxes, double scale, Int rows, Int columns, Int ratio, bool aligned) {
  return roi_align(x, boxes, {rows, columns}, scale, ratio, aligned);
}

Tensors regions_gradient(X gradient, X boxes, double scale, Int rows, Int columns, Int batch, Int channels, Int height,
                         Int width, Int ratio, bool aligned) {
  return pulled_back(gradient, {zeros({batch, channels, height, width}, gradient.dtype())},
                     [&](const Tensors& in) { return regions(in[0], boxes, scale, rows, columns, ratio, aligned); });
}

}  // namespace

DIOPI_EAGER(Nms, 4, [](X boxes, X scores, double threshold) { return nms(boxes, scores, threshold); });
// Without a sampling ratio, the boxes decide the work.
DIOPI_EAGER(RoiAlign, 8, regions);
DIOPI_EAGER(RoiAlignBackward, 12, regions_gradient);

}  // namespace onefold::diopi
