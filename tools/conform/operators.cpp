#include "operators.h"

#include "entries/vocabulary.h"

namespace onefold::conform {

const std::vector<Entry>& entries() {
  static const std::vector<Entry> all = [] {
    std::vector<Entry> table;
    for (const auto add_family :
         {add_creation_entries,     add_arithmetic_entries,    add_math_entries,        add_complex_entries,
          add_compare_entries,      add_logic_entries,         add_reduction_entries,   add_norm_entries,
          add_cumulative_entries,   add_sorting_entries,       add_searching_entries,   add_sets_entries,
          add_manipulation_entries, add_indexing_entries,      add_diag_entries,        add_linalg_entries,
          add_contraction_entries,  add_factorization_entries, add_activation_entries,  add_normalization_entries,
          add_attention_entries,    add_rotary_entries,        add_convolution_entries, add_pooling_entries,
          add_padding_entries,      add_interpolation_entries, add_loss_entries,        add_random_entries,
          add_optim_entries})
      add_family(table);
    return table;
  }();
  return all;
}

}  // namespace onefold::conform
