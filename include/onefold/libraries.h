#pragma once

#include <string>
#include <vector>

namespace onefold {

/// The optional libraries that this build uses, such as "Xbyak" and "OpenBLAS".
std::vector<std::string> libraries();

}  // namespace onefold
