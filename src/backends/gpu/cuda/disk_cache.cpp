#include "backends/gpu/cuda/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <optional>

#include "onefold/error.h"

namespace onefold::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int digest_size = 16;

std::string digest(std::string_view bytes) {
  return text(std::hex, std::setfill('0'), std::setw(digest_size), std::hash<std::string_view>()(bytes));
}

std::optional<fs::path> chosen_folder() {
  for (const auto& [variable, below] :
       {std::pair("ONEFOLD_CACHE_DIR", "cuda"), {"XDG_CACHE_HOME", "onefold/cuda"}, {"HOME", ".cache/onefold/cuda"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below;
  }
  return std::nullopt;
}

/// The entries are code, so nobody else may be able to write them.
bool make_private(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void write_atomically(const fs::path& path, const std::string& bytes) {
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkstemp(temporary.data());
  if (file < 0) return;
  const bool is_whole = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) != 0 || !is_whole || std::rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
}

}  // namespace

// An entry is a digest of the rest, the whole key, and the value.
std::string cached_on_disk(const std::string& key, const std::function<std::string()>& make) {
  const std::optional<fs::path> folder = chosen_folder();
  if (!folder || !make_private(*folder)) return make();
  const fs::path path = *folder / digest(key);
  const std::string heading = key + '\0';
  const std::string entry = text(std::ifstream(path, std::ios::binary).rdbuf());
  const std::string_view rest = std::string_view(entry).substr(std::min<std::size_t>(digest_size, entry.size()));
  if (rest.starts_with(heading) && entry.starts_with(digest(rest))) return std::string(rest.substr(heading.size()));
  std::string value = make();
  write_atomically(path, digest(heading + value) + heading + value);
  return value;
}

}  // namespace onefold::cuda
