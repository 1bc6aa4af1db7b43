#include "onefold/ops/normalization.h"

#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands affine(const Dims& s) { return {{s}, {{last(s)}}, {{last(s)}}}; }

Dims channels(const Dims& s) { return {s.size() < 2 ? 1 : s[1]}; }
Operands per_channel(const Dims& s) { return {{s}, {channels(s)}, {channels(s)}}; }
Operands with_statistics(const Dims& s) { return {{s}, {channels(s)}, {channels(s), above_zero}, {channels(s)}}; }

/// The running statistics after a step of training.
Tensor running(X x) {
  const Tensors statistics{ones_like(x[1]), ones_like(x[1])};
  batch_norm(x[0], statistics[0], statistics[1], x[1], x[2], true, 0.25);
  return stack(statistics, 0, x.out);
}

}  // namespace

// clang-format off
void add_normalization_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"rms_norm", [](X x) { return rms_norm(x[0], x[1], 1e-6, x.out); }, by_vector, norm},
    {"layer_norm", [](X x) { return layer_norm(x[0], x[1], x[2], 1e-5, x.out); }, affine, normalized},
    {"group_norm", [](X x) { return group_norm(x[0], x[1].size() % 3 == 0 ? 3 : 1, x[1], x[2], 0.1, x.out); }, per_channel, normalized},
    {"batch_norm:training", [](X x) { return batch_norm(x[0], {}, {}, x[1], x[2], true, 0.1, 0.1, x.out); }, per_channel, normalized},
    {"batch_norm:running", running, per_channel, cancelling},
    {"batch_norm:inference", [](X x) { return batch_norm(x[0], x[1], x[2], x[3], x[1], false, 0.1, 1e-5, x.out); }, with_statistics, cancelling},
    {"instance_norm", [](X x) { return instance_norm(x[0], {}, {}, x[1], x[2], true, 0.1, 0.1, x.out); }, per_channel, normalized},
    {"normalize", [](X x) { return normalize(x[0], 2, -1, 0.1, x.out); }, alike({small}), norm},
    {"cosine_similarity", [](X x) { return cosine_similarity(x[0], x[1], -1, 0.1, x.out); }, alike({small, small}), normalized},
  });
}
// clang-format on

}  // namespace onefold::conform
