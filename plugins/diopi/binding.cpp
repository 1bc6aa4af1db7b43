// A library can find its symbols in another that is not global only if both are needed by a third. The paths are not
// known until run time, so that third one, the bridge, is written here: an ELF file with no code, and two names.
//
// dlmopen would do without it, but gives the vendor a second C library, whose thread keys collide with the first's.

#include "binding.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <system_error>

namespace onefold::diopi {
namespace {

/// The names follow it.
struct Bridge {
  ElfW(Ehdr) header;
  ElfW(Phdr) segments[3];
  ElfW(Dyn) dynamic[7];
  ElfW(Sym) null_symbol;
};

/// It says which machine this is.
ElfW(Ehdr) own_header() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&own_header), &self);
  return *static_cast<const ElfW(Ehdr)*>(self.dli_fbase);
}

std::string bridge_between(const std::string& first, const std::string& second) {
  const std::string names = '\0' + first + '\0' + second + '\0';
  const std::size_t size = sizeof(Bridge) + names.size();
  const auto segment = [](ElfW(Word) type, std::size_t start, std::size_t bytes, std::size_t alignment) {
    ElfW(Phdr) made{};
    made.p_type = type;
    made.p_flags = PF_R | PF_W;
    made.p_offset = made.p_vaddr = start;
    made.p_filesz = made.p_memsz = bytes;
    made.p_align = alignment;
    return made;
  };
  Bridge bridge{.header = own_header(),
                .segments = {segment(PT_LOAD, 0, size, sysconf(_SC_PAGESIZE)),
                             segment(PT_DYNAMIC, offsetof(Bridge, dynamic), sizeof(Bridge::dynamic), alignof(Bridge)),
                             segment(PT_GNU_STACK, 0, 0, 0)},  // or else the stack would become executable
                .dynamic = {{DT_NEEDED, {1}},
                            {DT_NEEDED, {2 + first.size()}},
                            {DT_STRTAB, {sizeof(Bridge)}},
                            {DT_STRSZ, {names.size()}},
                            {DT_SYMTAB, {offsetof(Bridge, null_symbol)}},
                            {DT_SYMENT, {sizeof(ElfW(Sym))}},
                            {DT_NULL, {0}}}};
  ElfW(Ehdr)& header = bridge.header;
  header.e_phoff = offsetof(Bridge, segments);
  header.e_phnum = std::size(bridge.segments);
  header.e_entry = header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  return std::string(reinterpret_cast<const char*>(&bridge), sizeof bridge) + names;
}

/// Whether a framework, or another DIOPI library, has made its functions global. These are ones that every host gives,
/// and the operators that vendors' libraries call themselves.
bool has_rival() {
  constexpr const char* symbols[] = {"diopiGetTensorShape", "diopiGetTensorData", "diopiGetStream",
                                     "diopiRequireTensor",  "diopiCastDtype",     "diopiCopyInp",
                                     "diopiContiguous",     "diopiFill",          "diopiGetLastErrorString"};
  void* const process = dlopen(nullptr, RTLD_NOW);
  return std::ranges::any_of(symbols, [&](const char* symbol) { return dlsym(process, symbol) != nullptr; });
}

}  // namespace

void* load_bound(const std::string& path, const std::string& host) {
  if (void* const loaded = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(loaded);
    throw std::runtime_error(path + " is already loaded in this process, and so belongs to another host");
  }
  const std::string bridge = bridge_between(host, path);
  // The file stays open: the loader knows a library by its name, which another file would take over.
  const int file = memfd_create("onefold-diopi-bridge", MFD_CLOEXEC);
  if (file < 0 || write(file, bridge.data(), bridge.size()) != std::ssize(bridge)) {
    throw std::system_error(errno, std::generic_category(), "cannot make a file in memory to load " + path);
  }
  // Deep binding also hides a program's own `malloc` and `std::cout` from the vendor, so it is used only when needed.
  const int binding = has_rival() ? RTLD_DEEPBIND : 0;
  if (dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL | binding) == nullptr) {
    const std::string reason = dlerror();
    close(file);
    throw std::runtime_error("cannot load " + path + " (" + reason + ")");
  }
  return dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
}

}  // namespace onefold::diopi
