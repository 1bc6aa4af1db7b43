#pragma once

#include <string>

namespace onefold::diopi {

/// Loads the DIOPI library at the absolute `path` for good, and returns its handle. Its calls of a host's functions go
/// to the library `host`, and those of its own operators to itself, whatever else the process has loaded. Neither
/// library's symbols become visible to others.
void* load_bound(const std::string& path, const std::string& host);

}  // namespace onefold::diopi
