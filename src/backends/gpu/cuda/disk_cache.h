#pragma once

#include <functional>
#include <string>

namespace onefold::cuda {

/// What `make` gave for this key in any process of this user, or else what it gives now. Without a folder that only
/// the user can write to, nothing is kept. The entries that were used last are kept, up to a cap.
std::string cached_on_disk(const std::string& key, const std::function<std::string()>& make);

}  // namespace onefold::cuda
