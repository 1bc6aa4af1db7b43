#include "onefold/ops/factorization.h"

#include "onefold/ops/arithmetic.h"
#include "onefold/ops/creation.h"
#include "onefold/ops/manipulation.h"
#include "vocabulary.h"

namespace onefold::conform {
namespace {

using namespace linalg;

// LAPACK is given the same bits on every device, so even the signs of its vectors agree.
constexpr Traits one{.ulps = 64, .scale = Scale::largest};
constexpr Traits several{.ulps = 64, .scale = Scale::largest, .has_out = false};

/// Small matrices, in the case's batch.
Operand stack_of(const Dims& s, std::int64_t rows, std::int64_t columns) {
  return {s.empty() ? s : ending(s, {last(s) == 0 ? 0 : rows, last(s) == 0 ? 0 : columns}), unit};
}

Operands squares(const Dims& s) { return {stack_of(s, 3, 3)}; }
Operands oblongs(const Dims& s) { return {stack_of(s, 4, 3)}; }
Operands systems(const Dims& s) { return {stack_of(s, 3, 3), stack_of(s, 3, 2)}; }

/// With a diagonal that keeps it regular, and its spectrum apart.
Tensor regular(const Tensor& x) {
  const DeviceScope scope(x.device());
  return x + eye(x.shape(-2), x.shape(-1), 0, x.dtype()) * astype(arange(1, x.shape(-1) + 1) * 6, x.dtype());
}

template <std::size_t Count>
Tensor joined(const std::array<Tensor, Count>& results) {
  return concat({results.begin(), results.end()}, std::nullopt);
}

}  // namespace

// clang-format off
void add_factorization_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"solve", [](X x) { return solve(regular(x[0]), x[1], x.out); }, systems, one},
    {"inv", [](X x) { return inv(regular(x[0]), x.out); }, squares, one},
    {"det", [](X x) { return det(x[0], x.out); }, squares, one},
    {"slogdet", [](X x) { return joined(slogdet(regular(x[0]))); }, squares, several},
    {"matrix_power", [](X x) { return matrix_power(x[0], 3, x.out); }, squares, one},
    {"cholesky", [](X x) { return cholesky(regular(x[0]), false, x.out); }, squares, one},
    {"qr", [](X x) { return joined(qr(regular(x[0]))); }, oblongs, several},
    {"eigh", [](X x) { return joined(eigh(regular(x[0]))); }, squares, several},
    {"eigvalsh", [](X x) { return eigvalsh(regular(x[0]), x.out); }, squares, one},
    {"eig", [](X x) { return joined(eig(regular(x[0]))); }, squares, several},
    {"eigvals", [](X x) { return eigvals(regular(x[0]), x.out); }, squares, one},
    {"svd", [](X x) { return joined(svd(regular(x[0]), false)); }, oblongs, several},
    {"svdvals", [](X x) { return svdvals(regular(x[0]), x.out); }, oblongs, one},
    {"pinv", [](X x) { return pinv(regular(x[0]), {}, x.out); }, oblongs, one},
    {"matrix_rank", [](X x) { return matrix_rank(x[0], 0.3, x.out); }, oblongs, exact},
    {"matrix_norm:fro", [](X x) { return matrix_norm(x[0], false, "fro", x.out); }, alike({small}), norm},
    {"matrix_norm:2", [](X x) { return matrix_norm(regular(x[0]), true, 2, x.out); }, oblongs, one},
  });
}
// clang-format on

}  // namespace onefold::conform
