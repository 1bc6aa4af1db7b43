// An NVRTC that takes no time: the image is the source. Each source is appended to the file MOCK_NVRTC_LOG, after a
// line of its options and before a null character. With MOCK_NVRTC_BUILTINS, it needs that library as 13.0 does.

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

struct _nvrtcProgram {
  std::string code;
};

nvrtcResult nvrtcVersion(int* major, int* minor) {
  const char* chosen = std::getenv("MOCK_NVRTC_MINOR");
  *major = MAJOR_VERSION;
  *minor = chosen != nullptr ? std::stoi(chosen) : 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = 3;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  architectures[0] = OLDEST_ARCHITECTURE;
  architectures[1] = 80;
  architectures[2] = 90;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* code, const char* /*name*/, int header_count,
                               const char* const* /*headers*/, const char* const* /*header_names*/) {
  if (header_count != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = new _nvrtcProgram{code};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (std::getenv("MOCK_NVRTC_BUILTINS") != nullptr) {
    void* builtins = dlopen("libnvrtc-builtins.so.13.0", RTLD_NOW);
    if (builtins == nullptr || dlsym(builtins, "mock_builtins") == nullptr)
      return NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
  }
  if (const char* path = std::getenv("MOCK_NVRTC_LOG")) {
    std::ofstream log(path, std::ios::app);
    for (int i = 0; i < count; ++i) log << options[i] << ' ';
    log << '\n' << program->code << '\0';
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  *size = program->code.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* bytes) {
  std::memcpy(bytes, program->code.c_str(), program->code.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, std::size_t* size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* bytes) { return nvrtcGetCUBIN(program, bytes); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) { return nvrtcGetCUBINSize(program, size); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* bytes) { return nvrtcGetCUBIN(program, bytes); }
