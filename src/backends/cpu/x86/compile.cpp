#include "backends/cpu/x86/compile.h"

#include <cpuid.h>

#include <array>
#include <iomanip>
#include <iostream>

#include "backends/cpu/jit/executable_memory.h"
#include "backends/cpu/jit/half_signs.h"
#include "backends/cpu/jit/integer_division.h"
#include "backends/cpu/jit/polynomials.h"
#include "backends/cpu/x86/generator.h"
#include "compiler/debug.h"
#include "core/widest_loop.h"

namespace onefold::x86 {
namespace {

constexpr std::size_t most_code_bytes = std::size_t{1} << 20;

/// In hexadecimal, for a disassembler.
void print(std::span<const std::byte> code) {
  std::ostringstream digits;
  digits << std::hex << std::setfill('0');
  for (const std::byte byte : code) digits << std::setw(2) << std::to_integer<int>(byte);
  std::cerr << "-- machine code\n" << digits.str() << '\n';
}

}  // namespace

std::vector<Isa> usable_isas() {
  // A virtual machine traps each CPUID. The compiler's runtime has asked already, but not all compilers name F16C.
  __builtin_cpu_init();
  std::array<unsigned, 4> answer{};
  __cpuid(1, answer[0], answer[1], answer[2], answer[3]);
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (answer[2] & bit_F16C) != 0;
  if (!has_avx2 || !jit::allows_generated_code()) return {};
  if (!has_avx512()) return {Isa::avx2};
  return {Isa::avx512, Isa::avx2};
}

std::shared_ptr<const Routine> compile(const Program& program, Isa isa) {
  const Allocation buffer(most_code_bytes);
  const Program exact = jit::inline_integer_division(jit::change_half_signs_in_place(program));
  const std::size_t size =
      generate(jit::inline_polynomials(exact, isa == Isa::avx512), isa, {buffer.data(), most_code_bytes});
  if (size == 0) return nullptr;
  if (debugging().printing == Printing::passes) print({buffer.data(), size});
  return jit::load({buffer.data(), size}, program);
}

}  // namespace onefold::x86
