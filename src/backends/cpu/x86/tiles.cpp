#include "backends/cpu/x86/tiles.h"

#include <xbyak/xbyak_util.h>

#include <array>
#include <map>
#include <utility>

#include "backends/cpu/jit/executable_memory.h"
#include "backends/cpu/x86/packing.h"
#include "core/allocator.h"
#include "core/fork.h"

namespace onefold::x86 {
namespace {

using namespace Xbyak::util;  // NOLINT(google-build-using-namespace): the names of the registers
using contraction::line_bytes;
using contraction::Lookahead;
using contraction::TileArguments;
using contraction::TileLoops;
using contraction::TileShape;
using contraction::Words;
using contraction::words_per_turn;
using Vector = Xbyak::Ymm;

constexpr std::size_t most_code_bytes = 1 << 20;

const Xbyak::Reg64 arguments = rdi;
const Xbyak::Reg64 next_word = rsi;  // in the table of offsets
const Xbyak::Reg64 panel = rdx;
const Xbyak::Reg64 panel_stride = rcx;
const Xbyak::Reg64 ahead = rbx;
const Xbyak::Reg64 run = rbp;
const std::array row_pointers{r8, r9, r10, r11, r12, r13, r14, r15};

/// The masks of AVX2, for any count of lanes, are windows on this.
constexpr std::array<std::int32_t, 16> mask_lanes{-1, -1, -1, -1, -1, -1, -1, -1};

class TileGenerator : public Xbyak::CodeGenerator {
 public:
  TileGenerator(Isa isa, const TileShape& shape, std::byte* buffer)
      : CodeGenerator(most_code_bytes, buffer), is_avx512_(isa == Isa::avx512), shape_(shape) {
    setDefaultJmpNEAR(true);
  }

  /// The other registers hold the panel's vectors, a word of a row, and a mask.
  int most_rows() const { return std::min((is_avx512_ ? 24 : 12) / shape_.vectors, contraction::most_tile_rows); }

  /// Appends a `void(TileArguments*)`, and returns where it starts.
  std::size_t generate(int rows) {
    rows_ = rows;
    next_run_.clear();
    has_run_.clear();
    align(line_bytes);
    const std::size_t start = getSize();
    std::vector saved{ahead, run};
    for (int i = 4; i < pointer_count(); ++i) saved.push_back(row_pointers[i]);
    for (const Xbyak::Reg64& reg : saved) push(reg);
    prepare();
    Xbyak::Label next_tile;
    L(next_tile);
    start_tile();
    shape_.taps > 0 ? sum_runs() : sum_words();
    store_tile();
    dec(field(offsetof(TileArguments, tiles)));
    jnz(next_tile);
    mov(lookahead(offsetof(Lookahead, address)), ahead);
    mov(lookahead(offsetof(Lookahead, run)), run);
    vzeroupper();
    std::for_each(saved.rbegin(), saved.rend(), [&](const Xbyak::Reg64& reg) { pop(reg); });
    ret();
    L(next_run_);
    add(run, sizeof(contraction::Run));
    mov(ahead, ptr[run + offsetof(contraction::Run, begin)]);
    jmp(has_run_);
    return start;
  }

 private:
  static Xbyak::Address field(std::size_t offset) { return util_qword(arguments + offset); }
  static Xbyak::Address lookahead(std::size_t offset) { return field(offsetof(TileArguments, ahead) + offset); }
  static Xbyak::Address util_qword(const Xbyak::RegExp& place) { return Xbyak::util::qword[place]; }
  // Where the table of offsets ends, and where its whole turns begin. They lie in the stack's red zone.
  static Xbyak::Address words_end() { return util_qword(Xbyak::util::rsp - 8); }
  static Xbyak::Address first_turn() { return util_qword(Xbyak::util::rsp - 16); }

  int pointer_count() const { return shape_.taps > 0 ? 1 : rows_; }
  bool is_float64() const { return shape_.words == Words::float64; }
  int vector_bytes() const { return is_avx512_ ? 64 : 32; }
  bool is_masked(int j) const { return shape_.masks && j == shape_.vectors - 1; }
  Vector vector(int index) const { return is_avx512_ ? Vector(index, Xbyak::Operand::ZMM, 512) : Vector(index); }
  Vector sum(int i, int j) const { return vector(i * shape_.vectors + j); }
  Vector factor(int j) const { return vector((is_avx512_ ? 24 : 12) + j); }
  Vector word() const { return vector(is_avx512_ ? 28 : 14); }
  Vector high_halves() const { return vector(29); }
  Vector mask() const { return vector(15); }

  void prepare() {
    if (shape_.masks && is_avx512_) {
      mov(rcx, field(offsetof(TileArguments, last_bytes)));
      shr(ecx, 2);
      mov(eax, 1);
      shl(eax, cl);
      dec(eax);
      kmovw(k1, eax);
    } else if (shape_.masks) {
      mov(rax, reinterpret_cast<std::uintptr_t>(&mask_lanes[8]));
      sub(rax, field(offsetof(TileArguments, last_bytes)));
      vmovups(mask(), ptr[rax]);
    }
    if (shape_.words == Words::tiny_pairs) {
      mov(eax, 0xffff0000);
      vpbroadcastd(high_halves(), eax);
    }
    mov(next_word, field(offsetof(TileArguments, word_offsets)));
    mov(rcx, field(offsetof(TileArguments, depth)));
    lea(rax, ptr[next_word + rcx * 8]);
    mov(words_end(), rax);
    and_(ecx, words_per_turn - 1);
    lea(rax, ptr[next_word + rcx * 8]);
    mov(first_turn(), rax);
    mov(panel_stride, field(offsetof(TileArguments, panel_stride)));
    mov(ahead, lookahead(offsetof(Lookahead, address)));
    mov(run, lookahead(offsetof(Lookahead, run)));
  }

  void start_tile() {
    mov(rax, field(offsetof(TileArguments, row_offsets)));
    mov(panel, field(offsetof(TileArguments, rows)));
    for (int i = 0; i < pointer_count(); ++i) {
      mov(row_pointers[i], ptr[rax + 8L * i]);
      add(row_pointers[i], panel);
    }
    for (int i = 0; i < rows_; ++i) {
      for (int j = 0; j < shape_.vectors; ++j) vxorps(sum(i, j), sum(i, j), sum(i, j));
    }
    add(field(offsetof(TileArguments, row_offsets)), 8 * rows_);
    mov(panel, field(offsetof(TileArguments, panel)));
    mov(next_word, field(offsetof(TileArguments, word_offsets)));
  }

  void sum_words() {
    Xbyak::Label next_odd_word;
    Xbyak::Label turns;
    Xbyak::Label next_turn;
    Xbyak::Label done;
    mov(rax, ptr[next_word]);
    cmp(next_word, first_turn());
    je(turns);
    L(next_odd_word);
    add_word(0);
    add(next_word, 8);
    cmp(next_word, first_turn());
    jne(next_odd_word);
    cmp(next_word, words_end());
    je(done);
    L(turns);
    align(line_bytes);
    L(next_turn);
    prefetch();
    for (int k = 0; k < words_per_turn; ++k) add_word(k);
    add(next_word, 8 * words_per_turn);
    cmp(next_word, words_end());
    jne(next_turn);
    L(done);
  }

  void prefetch() {
    for (int line = 0; line < shape_.lines_per_turn; ++line) prefetcht1(ptr[ahead + 1L * line * line_bytes]);
    add(ahead, lookahead(offsetof(Lookahead, bytes_per_turn)));
    cmp(ahead, ptr[run + offsetof(contraction::Run, end)]);
    jae(next_run_);
    L(has_run_);
  }

  void sum_runs() {
    const Xbyak::Reg64& start = r9;
    const Xbyak::Reg64& tap_stride = r10;
    const int most_taps = is_avx512_ ? 7 : shape_.masks ? 2 : 3;  // that the spare registers hold
    const int parts = (shape_.taps + most_taps - 1) / most_taps;
    Xbyak::Label next_run;
    mov(tap_stride, field(offsetof(TileArguments, tap_stride)));
    align(32);
    L(next_run);
    prefetch();
    for (int part = 0; part < parts; ++part) {
      const int first = shape_.taps * part / parts;
      const int taps = shape_.taps * (part + 1) / parts - first;
      mov(start, ptr[next_word + 8L * first]);
      add(start, row_pointers[0]);
      for (int j = 0; j < shape_.vectors; ++j) slide(j, taps, start, tap_stride);
      mov(panel, r11);
    }
    add(next_word, 8 * shape_.taps);
    cmp(next_word, words_end());
    jne(next_run);
  }

  /// Some taps of a run, for vector j of each row. It leaves r11 at the panel's next word.
  void slide(int j, int taps, const Xbyak::Reg64& start, const Xbyak::Reg64& tap_stride) {
    const std::int64_t at = 1L * j * vector_bytes();
    const Vector loaded = factor(taps);
    mov(r11, panel);
    for (int tap = 0; tap < taps; ++tap) {
      load(factor(tap), r11 + at, j);
      add(r11, panel_stride);
    }
    mov(rax, start);
    for (int place = 0; place < (rows_ - 1) * shape_.row_step + taps; ++place) {
      bool is_loaded = false;
      for (int i = 0; i < rows_; ++i) {
        const int tap = place - i * shape_.row_step;
        if (tap < 0 || tap >= taps) continue;
        if (!std::exchange(is_loaded, true)) load(loaded, rax + at, j);
        multiply_add(sum(i, j), factor(tap), loaded);
      }
      add(rax, tap_stride);
    }
  }

  void load(const Vector& to, const Xbyak::RegExp& from, int j) {
    if (!is_masked(j)) return vmovups(to, ptr[from]);
    is_avx512_ ? vmovups(to | k1 | T_z, ptr[from]) : vmaskmovps(to, mask(), ptr[from]);
  }

  void multiply_add(const Vector& total, const Vector& a, const Xbyak::Operand& b) {
    if (shape_.words == Words::pairs) return vdpbf16ps(total, a, b);
    is_float64() ? vfmadd231pd(total, a, b) : vfmadd231ps(total, a, b);
  }

  void add_word(int k) {
    if (shape_.word_stride == 0) mov(rax, ptr[next_word + 8L * k]);
    // Tiny pairs take the two multiply-adds of `vdpbf16ps`, in its order.
    const int halves = shape_.words == Words::tiny_pairs ? 2 : 1;
    for (int half = 0; half < halves; ++half) {
      const auto take_half = [&](const Vector& x) {
        if (halves == 2) half == 0 ? vpandd(x, x, high_halves()) : vpslld(x, x, 16);
      };
      for (int j = 0; j < shape_.vectors; ++j) {
        const std::int64_t at = 1L * j * vector_bytes();
        load(factor(j), panel + at, j);
        take_half(factor(j));
        // The processor's own prefetcher does not keep up with the panel, which comes from the second-level cache.
        if (!shape_.is_lanewise) prefetcht0(ptr[panel + at + 8L * vector_bytes()]);
      }
      for (int i = 0; i < rows_; ++i) {
        const Xbyak::RegExp place = row_pointers[i] + rax;
        if (shape_.is_lanewise) {
          add_lanes(i, place);
          continue;
        }
        is_float64() ? vbroadcastsd(word(), ptr[place]) : vbroadcastss(word(), ptr[place]);
        take_half(word());
        for (int j = 0; j < shape_.vectors; ++j) multiply_add(sum(i, j), factor(j), word());
      }
    }
    add(panel, panel_stride);
    if (shape_.word_stride != 0) add(rax, shape_.word_stride);
  }

  void add_lanes(int i, const Xbyak::RegExp& place) {
    for (int j = 0; j < shape_.vectors; ++j) {
      const Xbyak::RegExp at = place + 1L * j * vector_bytes();
      if (is_masked(j)) {
        load(word(), at, j);
        multiply_add(sum(i, j), factor(j), word());
      } else {
        multiply_add(sum(i, j), factor(j), ptr[at]);
      }
    }
  }

  void store_tile() {
    const Xbyak::Reg64& stride = panel;
    const auto for_each_sum = [&](const auto& visit) {
      mov(rax, field(offsetof(TileArguments, result)));
      for (int i = 0; i < rows_; ++i) {
        for (int j = 0; j < shape_.vectors; ++j) visit(sum(i, j), rax + 1L * j * vector_bytes(), j);
        add(rax, stride);
      }
    };
    mov(stride, field(offsetof(TileArguments, result_stride)));
    Xbyak::Label stores;
    cmp(field(offsetof(TileArguments, adds)), 0);
    je(stores);
    for_each_sum([&](const Vector& total, const Xbyak::RegExp& place, int j) {
      load(word(), place, j);
      is_float64() ? vaddpd(total, total, word()) : vaddps(total, total, word());
    });
    L(stores);
    for_each_sum([&](const Vector& total, const Xbyak::RegExp& place, int j) {
      if (!is_masked(j)) return vmovups(ptr[place], total);
      is_avx512_ ? vmovups(ptr[place] | k1, total) : vmaskmovps(ptr[place], mask(), total);
    });
    mov(field(offsetof(TileArguments, result)), rax);
  }

  bool is_avx512_;
  TileShape shape_;
  int rows_ = 0;
  Xbyak::Label next_run_, has_run_;  ///< Out of the loop to take the next run to prefetch, and back.
};

TileLoops generate_loops(Isa isa, const TileShape& shape) {
  const Allocation buffer(most_code_bytes);
  TileGenerator generator(isa, shape, buffer.data());
  TileLoops loops{generator.most_rows()};
  std::array<std::size_t, contraction::most_tile_rows> starts{};
  for (int i = 0; i < loops.most_rows; ++i) starts[i] = generator.generate(i + 1);
  const std::array names{"float32", "float64", "bfloat16", "subnormal bfloat16"};
  std::byte* const code = jit::load_for_good(
      {buffer.data(), generator.getSize()},
      text("onefold ", names[static_cast<int>(shape.words)], shape.is_lanewise ? " lanewise" : "", " tiles"));
  for (int i = 0; i < loops.most_rows; ++i)
    loops.of_rows[i] = reinterpret_cast<void (*)(TileArguments*)>(code + starts[i]);
  return loops;
}

template <Isa Set>
const TileLoops& loops_for(const TileShape& shape) {
  struct Known {
    ForkSafeMutex mutex;
    std::map<TileShape, TileLoops> loops;
  };
  static auto* const known = new Known;  // other threads may be running at exit
  const std::lock_guard lock(known->mutex);
  const auto found = known->loops.find(shape);
  return found != known->loops.end() ? found->second : known->loops[shape] = generate_loops(Set, shape);
}

}  // namespace

const contraction::InstructionSet& contraction_instructions(Isa isa) {
  static const contraction::InstructionSet avx2{32, 2, 12, avx2_packers, loops_for<Isa::avx2>, nullptr};
  if (isa == Isa::avx2) return avx2;
  static const contraction::InstructionSet avx512{
      64,
      4,
      24,
      avx512_packers,
      loops_for<Isa::avx512>,
      Xbyak::util::Cpu().has(Xbyak::util::Cpu::tAVX512_BF16) ? &avx512_pairs : nullptr};
  return avx512;
}

}  // namespace onefold::x86
