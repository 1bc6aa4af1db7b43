#include "onefold/ops/complex.h"

#include "vocabulary.h"

namespace onefold::conform {

// clang-format off
void add_complex_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    unary("real", real, wide, each),
    unary("imag", imag, wide, each),
    unary("conj", conj, wide, each),
    unary("angle", angle, not_zero, each_rounded),
    binary("complex", complex, wide, each),
  });
}
// clang-format on

}  // namespace onefold::conform
