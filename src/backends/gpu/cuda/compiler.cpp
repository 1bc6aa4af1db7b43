#include "backends/gpu/cuda/compiler.h"

#include <algorithm>
#include <array>
#include <vector>

#include "backends/gpu/cuda/disk_cache.h"
#include "backends/gpu/cuda/driver.h"
#include "backends/gpu/cuda/toolkit.h"

namespace onefold::cuda {

struct Nvrtc {
  SharedLibrary library;

#define ONEFOLD_LOAD(name, ...) Status (*name)(__VA_ARGS__) = library.get<Status(__VA_ARGS__)>("nvrtc" #name)
  ONEFOLD_LOAD(CompileProgram, Handle program, int count, const char* const* options);
  ONEFOLD_LOAD(CreateProgram, Handle* program, const char* code, const char* name, int header_count,
               const char* const* headers, const char* const* header_names);
  ONEFOLD_LOAD(DestroyProgram, Handle* program);
  ONEFOLD_LOAD(GetCUBIN, Handle program, char* bytes);
  ONEFOLD_LOAD(GetCUBINSize, Handle program, std::size_t* size);
  ONEFOLD_LOAD(GetNumSupportedArchs, int* count);
  ONEFOLD_LOAD(GetPTX, Handle program, char* bytes);
  ONEFOLD_LOAD(GetPTXSize, Handle program, std::size_t* size);
  ONEFOLD_LOAD(GetProgramLog, Handle program, char* bytes);
  ONEFOLD_LOAD(GetProgramLogSize, Handle program, std::size_t* size);
  ONEFOLD_LOAD(GetSupportedArchs, int* architectures);
  ONEFOLD_LOAD(Version, int* major, int* minor);
#undef ONEFOLD_LOAD
};

namespace {

// Only the graph compiler may fuse a multiply with an add.
constexpr std::array common_options{"--std=c++17",     "--fmad=false",     "--ftz=false",
                                    "--prec-div=true", "--prec-sqrt=true", "--disable-warnings"};

void check_nvrtc(Status status, const char* task) {
  check(status == 0, ErrorKind::state, "NVRTC could not ", task, ", with status ", status);
}

std::string read(Handle program, decltype(Nvrtc::GetPTXSize) get_size, decltype(Nvrtc::GetPTX) get) {
  std::size_t size = 0;
  check_nvrtc(get_size(program, &size), "measure its output");
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()), "give its output");
  return bytes;
}

}  // namespace

Compiler::Compiler(int architecture) : newest_toolkit_(driver_major_version()) {
  std::string reasons;
  for (const int major_version : {newest_toolkit_, newest_toolkit_ - 1}) {
    try {
      choose(major_version, architecture);
      return;
    } catch (const Error& error) {
      reasons += text("\n  ", error.what());
    }
  }
  fail(ErrorKind::state, "no NVRTC suits this GPU. Install the CUDA toolkit, or NVIDIA's NVRTC wheel", reasons);
}

void Compiler::choose(int major_version, int architecture) {
  nvrtc_ = std::make_shared<const Nvrtc>(Nvrtc{toolkit_library("nvrtc", major_version)});
  int major = 0;
  int minor = 0;
  int count = 0;
  check_nvrtc(nvrtc_->Version(&major, &minor), "give its version");
  check_nvrtc(nvrtc_->GetNumSupportedArchs(&count), "count its architectures");
  std::vector<int> known(count);
  check_nvrtc(nvrtc_->GetSupportedArchs(known.data()), "list its architectures");
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) newest_toolkit_ = major_version - 1;
  check(!known.empty(), ErrorKind::state, "NVRTC ", major, '.', minor, " is too new for a GPU of architecture sm_",
        architecture);
  nvrtc_->library.load_neighbour(text("libnvrtc-builtins.so.", major, '.', minor));
  const int nearest = std::ranges::max(known);
  is_native_ = nearest == architecture;
  architecture_option_ = text("--gpu-architecture=", is_native_ ? "sm_" : "compute_", nearest);
  identity_ = text("NVRTC ", major, '.', minor, ' ', architecture_option_);
  for (const char* option : common_options) identity_ += text(' ', option);
}

std::string Compiler::image_of(const std::string& code) const {
  return cached_on_disk(identity_ + '\n' + code, [&] { return compile(code); });
}

std::string Compiler::compile(const std::string& code) const {
  Handle program = nullptr;
  check_nvrtc(nvrtc_->CreateProgram(&program, code.c_str(), "onefold.cu", 0, nullptr, nullptr), "create a program");
  const std::unique_ptr<Handle, decltype(Nvrtc::DestroyProgram)> owner(&program, nvrtc_->DestroyProgram);
  std::vector<const char*> options(common_options.begin(), common_options.end());
  options.push_back(architecture_option_.c_str());
  if (const Status status = nvrtc_->CompileProgram(program, static_cast<int>(options.size()), options.data())) {
    fail(ErrorKind::state, "NVRTC refused a kernel, with status ", status, ": ",
         read(program, nvrtc_->GetProgramLogSize, nvrtc_->GetProgramLog).c_str());
  }
  return is_native_ ? read(program, nvrtc_->GetCUBINSize, nvrtc_->GetCUBIN)
                    : read(program, nvrtc_->GetPTXSize, nvrtc_->GetPTX);
}

}  // namespace onefold::cuda
