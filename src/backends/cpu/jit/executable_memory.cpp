#include "backends/cpu/jit/executable_memory.h"

#include <sys/mman.h>

#include <cstring>

#include "backends/cpu/jit/perf_map.h"
#include "compiler/debug.h"

namespace onefold::jit {
namespace {

#ifdef MAP_POPULATE
constexpr int populate = MAP_POPULATE;  // which spares a fault for each page
#else
constexpr int populate = 0;
#endif

/// Pages of machine code. They are never writable and executable at once.
class MachineCode final : public Routine {
 public:
  MachineCode(void* pages, std::size_t size) : pages_(pages), size_(size) {}
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode() override {
    if (!debugging().names_code) munmap(pages_, size_);  // a name in the map cannot be taken back
  }

  void run(const Tile& tile) const override { reinterpret_cast<void (*)(const Tile*)>(pages_)(&tile); }

 private:
  void* pages_;
  std::size_t size_;
};

}  // namespace

bool allows_generated_code() {
  static const bool allows = [] {
    void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return false;
    const bool is_executable = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0;
    munmap(page, 1);
    return is_executable;
  }();
  return allows;
}

std::shared_ptr<const Routine> load(std::span<const std::byte> code, const Program& program) {
  void* pages = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  auto loaded = std::make_shared<const MachineCode>(pages, code.size());
  std::memcpy(pages, code.data(), code.size());
  if (debugging().names_code) add_to_perf_map(pages, code.size(), name_for(program));
  return mprotect(pages, code.size(), PROT_READ | PROT_EXEC) == 0 ? loaded : nullptr;
}

std::byte* load_for_good(std::span<const std::byte> code, const std::string& name) {
  void* pages = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
  check(pages != MAP_FAILED, ErrorKind::memory, "cannot allocate ", code.size(), " bytes for machine code");
  std::memcpy(pages, code.data(), code.size());
  if (mprotect(pages, code.size(), PROT_READ | PROT_EXEC) != 0) {
    munmap(pages, code.size());
    fail(ErrorKind::state, "the system no longer allows generated code: choose the CPU path 'portable'");
  }
  if (debugging().names_code) add_to_perf_map(pages, code.size(), name);
  return static_cast<std::byte*>(pages);
}

}  // namespace onefold::jit
