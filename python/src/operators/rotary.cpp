#include "onefold/ops/rotary.h"

#include "listing.h"

namespace onefold::python {

void bind_rotary(nb::module_& m) {
  define(m, "rotary_embedding", rotary_embedding, "x"_a, "cos"_a, "sin"_a, "conj"_a = false, "interleaved"_a = false,
         keywords, optional("position_ids"), optional("rotary_dim"), out(),
         "Turns each pair (a, b) of the last axis into (a cos - b sin, a sin + b cos).\n\n"
         "The first W = rotary_dim channels are turned (all, by default). Pairs are (j, j + W/2), or (2j, 2j + 1)\n"
         "when interleaved. conj turns the other way. cos and sin are W/2 wide and broadcast against x; with\n"
         "position_ids they are [P, W/2], and the rows that the ids name are used.");
  define(m, "rotary_tables", on_device<rotary_tables>, "length"_a, "dim"_a, "base"_a = 10000.0,
         "dtype"_a = DType::float32, keywords, optional("device"),
         "(cos, sin), each [length, dim/2], of the angles position * base ** (-2j / dim), computed in float64.");
}

}  // namespace onefold::python
