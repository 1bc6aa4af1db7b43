#pragma once

#include "compiler/capabilities.h"
#include "graph/dag.h"

namespace onefold {

/// Inlines each composite of `call` that the back end does not take whole, and leaves a simplified graph in which
/// - half types are only moved and cast,
/// - indices are checked and not negative, but for those of a `checking_scatter`,
/// - matrix products that no library takes are sums of products.
/// `call.name` takes the blame for what fails. `output_dtypes` are what the outputs are cast to. With
/// `notes_call_sites`, each node says which of the user's calls it comes from.
Dag legalize(const std::shared_ptr<const Callee>& call, std::span<const DType> output_dtypes,
             const Capabilities& capabilities, bool notes_call_sites);

}  // namespace onefold
