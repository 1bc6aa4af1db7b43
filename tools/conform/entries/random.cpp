#include "onefold/ops/random.h"

#include "vocabulary.h"

namespace onefold::conform {
namespace {

Operands a_seed(const Dims&) { return {{{}, wide}}; }
Operands a_key(const Dims&) { return {{{}, wide, DType::int64}}; }
Operands and_a_key(const Dims& s) { return {{s}, a_key(s)[0]}; }
Operands chances(const Dims& s) { return {{s, {0, 1}}, a_key(s)[0]}; }

}  // namespace

// clang-format off
void add_random_entries(std::vector<Entry>& table) {
  table.insert(table.end(), {
    {"random_bits", [](X x) { return random_bits(x.shape, x[0], 0xfffffff0, x.out); }, a_seed, exact},
    {"key", [](X x) { return random::key(x[0], x.out); }, a_seed, exact},
    {"random.split", [](X x) { return random::split(random::key(x[0]), x.shape, x.out); }, a_seed, exact},
    {"fold_in", [](X x) { return random::fold_in(x[1], x[0], x.out); }, and_a_key, exact},
    {"uniform", [](X x) { return random::uniform(x[0], x.shape, 0, 1, x.dtype, x.out); }, a_key, exact},
    {"normal", [](X x) { return random::normal(x[0], x.shape, 0, 2, x.dtype, x.out); }, a_key, rounded},
    {"exponential", [](X x) { return random::exponential(x[0], x.shape, 2, x.dtype, x.out); }, a_key, rounded},
    {"randint", [](X x) { return random::randint(x[0], x.shape, 3, 100, x.dtype, x.out); }, a_key, exact},
    {"bernoulli", [](X x) { return random::bernoulli(x[1], x[0], {}, x.out); }, chances, exact},
    {"categorical", [](X x) { return random::categorical(x[1], x[0], -1, {}, x.out); }, and_a_key, exact},
    {"permutation", [](X x) { return random::permutation(x[1], x[0], -1, x.out); }, and_a_key, exact},
    {"dropout", [](X x) { return dropout(x[0], 0.25, true, x[1], x.out); }, and_a_key, exact},
  });
}
// clang-format on

}  // namespace onefold::conform
