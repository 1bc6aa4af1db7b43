#include "listing.h"

namespace onefold::python {
namespace {

struct Family {
  const char* title;
  void (*bind)(nb::module_&);
};

/// In the order of the operator reference.
constexpr std::array families{
    Family{"Creation and conversion", bind_creation},
    Family{"Arithmetic", bind_arithmetic},
    Family{"Elementary functions", bind_math},
    Family{"Complex numbers", bind_complex},
    Family{"Compares", bind_compare},
    Family{"Logic and bits", bind_logic},
    Family{"Reductions", bind_reduction},
    Family{"Vector norms", bind_norm},
    Family{"Running totals", bind_cumulative},
    Family{"Sorting", bind_sorting},
    Family{"Searching", bind_searching},
    Family{"Sets", bind_sets},
    Family{"Shapes and joins", bind_manipulation},
    Family{"Indexing", bind_indexing},
    Family{"Diagonals", bind_diag},
    Family{"Matrix products", bind_linalg},
    Family{"Contractions", bind_contraction},
    Family{"Factorisations", bind_factorization},
    Family{"Activations", bind_activation},
    Family{"Normalisation", bind_normalization},
    Family{"Attention", bind_attention},
    Family{"Rotary embedding", bind_rotary},
    Family{"Convolution", bind_convolution},
    Family{"Pooling", bind_pooling},
    Family{"Padding", bind_padding},
    Family{"Interpolation", bind_interpolation},
    Family{"Losses", bind_loss},
    Family{"Random numbers", bind_random},
    Family{"Optimiser steps", bind_optim},
};

/// Gives `title` to each function of the module and its submodules that has none yet.
void claim_new_functions(nb::handle module, nb::handle title, const nb::dict& titles) {
  for (const auto [name, member] : nb::borrow<nb::dict>(module.attr("__dict__"))) {
    if (PyModule_Check(member.ptr())) {
      claim_new_functions(member, title, titles);
    } else if (PyCallable_Check(member.ptr()) != 0 && !titles.contains(member)) {
      titles[member] = title;
    }
  }
}

}  // namespace

void bind_operators(nb::module_& module) {
  const nb::dict titles;
  claim_new_functions(module, nb::none(), titles);
  for (const Family& family : families) {
    family.bind(module);
    claim_new_functions(module, nb::str(family.title), titles);
  }
  module.attr("_family_titles") = titles;
}

}  // namespace onefold::python
