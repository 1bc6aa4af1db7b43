#pragma once

#include <string>
#include <vector>

#include "onefold/sample.h"

namespace onefold::conform {

using registry::Accuracy;
using registry::ErrorScale;
using registry::Operand;
using registry::ValueRange;

/// A sample of an operator, under the name that options and reports use.
struct Entry : registry::Sample {
  std::string short_name;  ///< The operator's, without its module unless it needs that: "solve", but "random.split".
  std::string name;        ///< The same, with ":variant" after it if the sample has one.
};

/// Those of every public operator. The entries of one operator are adjacent.
const std::vector<Entry>& entries();

}  // namespace onefold::conform
