#include "backends/gpu/cuda/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iomanip>
#include <optional>
#include <tuple>
#include <vector>

#include "onefold/error.h"

namespace onefold::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int digest_size = 16;
constexpr std::int64_t most_bytes = std::int64_t{256} << 20;
constexpr std::size_t writes_between_trims = 64;
constexpr std::string_view temporary_suffix = ".XXXXXX";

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
bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool make_private(const fs::path& folder) {
  fs::path so_far;
  for (const fs::path& part : folder) mkdir((so_far /= part).c_str(), S_IRWXU);
  struct stat status {};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_private(status);
}

/// Empty unless the file is private too: whoever can write to a folder further up could have swapped ours for theirs.
std::string read_private(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return "";
  struct stat status {};
  std::string bytes;
  if (fstat(file, &status) == 0 && is_private(status) && status.st_size <= most_bytes) {
    bytes.resize(status.st_size);
    if (read(file, bytes.data(), bytes.size()) != status.st_size) bytes.clear();
    futimens(file, nullptr);  // the time of its last use
  }
  close(file);
  return bytes;
}

/// An entry, or what `write_atomically` left of one. The user may keep other files in the folder.
bool is_ours(const fs::path& path) {
  const std::string stem = path.stem();
  return stem.size() == digest_size && stem.find_first_not_of("0123456789abcdef") == std::string::npos &&
         (!path.has_extension() || path.extension().string().size() == temporary_suffix.size());
}

/// Removes the entries that have gone unused longest, beyond the cap.
void trim(const fs::path& folder) {
  std::vector<std::tuple<std::time_t, std::int64_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    struct stat status {};
    if (is_ours(next->path()) && lstat(next->path().c_str(), &status) == 0)
      entries.emplace_back(status.st_mtime, status.st_size, next->path());
  }
  std::ranges::sort(entries, std::greater());
  std::int64_t total = 0;
  for (const auto& [last_use, bytes, path] : entries) {
    total += bytes;
    if (total > most_bytes) unlink(path.c_str());
  }
}

void write_atomically(const fs::path& path, const std::string& bytes) {
  std::string temporary = path.string().append(temporary_suffix);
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
  const std::string entry = read_private(path);
  const std::string_view rest = std::string_view(entry).substr(std::min<std::size_t>(digest_size, entry.size()));
  if (rest.starts_with(heading) && entry.starts_with(digest(rest))) return std::string(rest.substr(heading.size()));
  std::string value = make();
  write_atomically(path, digest(heading + value) + heading + value);
  // Listing a full folder takes as long as compiling, so it is done at the first write and then seldom.
  static std::atomic<std::size_t> writes = 0;
  if (writes++ % writes_between_trims == 0) trim(*folder);
  return value;
}

}  // namespace onefold::cuda
