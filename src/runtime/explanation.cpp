#include <ostream>

#include "onefold/error.h"
#include "onefold/graph.h"

namespace onefold {

std::string Explanation::to_string() const {
  std::string result;
  if (!traced.empty()) result += text("traced:\n", traced, '\n');
  if (!primitives.empty()) result += text("primitives:\n", primitives, '\n');
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    result += text("kernel ", i + 1, " of ", kernels.size(), ": ", kernels[i].schedule, ", on ", kernels[i].path, '\n',
                   kernels[i].code);
  }
  return result;
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << explanation.to_string();
}

}  // namespace onefold
