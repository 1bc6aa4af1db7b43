#include "backends/cpu/x86/jit.h"

#include <cpuid.h>
#include <sys/mman.h>

#include <array>
#include <cstring>

#include "backends/cpu/generated_code.h"
#include "backends/cpu/x86/arithmetic.h"
#include "backends/cpu/x86/generator.h"
#include "backends/cpu/x86/polynomials.h"
#include "core/widest_loop.h"

namespace onefold::x86 {
namespace {

#ifdef MAP_POPULATE
constexpr int populate = MAP_POPULATE;  // which spares a fault for each page
#else
constexpr int populate = 0;
#endif

constexpr std::size_t most_code_bytes = std::size_t{1} << 20;

/// Pages of machine code. They are never writable and executable at once.
class MachineCode final : public Routine {
 public:
  /// Null if the system refuses.
  static std::shared_ptr<const MachineCode> load(std::span<const std::byte> code) {
    void* pages = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
    if (pages == MAP_FAILED) return nullptr;
    auto loaded = std::make_shared<const MachineCode>(pages, code.size());
    std::memcpy(pages, code.data(), code.size());
    return mprotect(pages, code.size(), PROT_READ | PROT_EXEC) == 0 ? loaded : nullptr;
  }

  MachineCode(void* pages, std::size_t size) : pages_(pages), size_(size) {}
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode() override { munmap(pages_, size_); }

  void run(const Tile& tile) const override { reinterpret_cast<void (*)(const Tile*)>(pages_)(&tile); }

 private:
  void* pages_;
  std::size_t size_;
};

/// Arithmetic on narrow or unsigned integers would be a call for every few vectors, and reductions of them have no
/// code.
bool suits_interpreter(const Program& program) {
  for (const auto [level, begin, end] : program.blocks) {
    for (int i = begin; level == Program::Level::pass && i < end; ++i) {
      const Instruction& x = program.code[i];
      const bool joins = x.opcode == Opcode::reduce || x.opcode == Opcode::accumulate;
      if (!joins && (x.opcode != Opcode::compute || x.primitive < Primitive::add)) continue;
      const DType operand = program.code[x.operands[0]].dtype;
      if (!is_native(Primitive::add, operand, operand)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Isa> usable_isas() {
  // A virtual machine traps each CPUID. The compiler's runtime has asked already, but not all compilers name F16C.
  __builtin_cpu_init();
  std::array<unsigned, 4> answer{};
  __cpuid(1, answer[0], answer[1], answer[2], answer[3]);
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (answer[2] & bit_F16C) != 0;
  if (!has_avx2 || !allows_generated_code()) return {};
  if (!has_avx512()) return {Isa::avx2};
  return {Isa::avx512, Isa::avx2};
}

std::shared_ptr<const Routine> compile(const Program& program, Isa isa) {
  if (suits_interpreter(program)) return nullptr;
  const Allocation buffer(most_code_bytes);
  const std::size_t size = generate(inline_polynomials(program, isa), isa, {buffer.data(), most_code_bytes});
  return size == 0 ? nullptr : MachineCode::load({buffer.data(), size});
}

}  // namespace onefold::x86
