#include "backends/gpu/codegen/fused.h"

#include <climits>

#include "backends/gpu/codegen/expressions.h"
#include "compiler/program.h"

namespace onefold::gpu {
namespace {

using Level = Program::Level;

constexpr int warp_size = 32;
constexpr int vector_bytes = 16;
constexpr int most_vector_width = 8;
constexpr int usual_vectors_per_thread = 4;
constexpr int most_vectors_in_registers = 8;
constexpr int most_partials_per_thread = 16;
constexpr std::size_t reductions_at_once = 4;  // which bounds the shared memory

std::int64_t reach_of(const Launch& launch) {
  std::int64_t reach = launch.extents.product();
  for (const Access& access : launch.accesses)
    reach = std::max(reach, gpu::reach_of({launch.extents, access.strides, access.offset}, 1));
  return reach;
}

Launch without_scratch(const Kernel& kernel) { return make_launch(kernel, {.most_cost_to_recompute = INT_MAX}); }

class FusedWriter {
 public:
  FusedWriter(const Stage& stage, const Target& target, std::span<const BufferFacts> buffers,
              std::span<const int> check_numbers, bool vectors)
      : launch_(without_scratch(stage.kernel)),
        mapping_(stage.mapping),
        checks_(stage.kernel.checks),
        check_numbers_(check_numbers),
        w_(target, buffers, reach_of(launch_)) {
    if (vectors && mapping_ != Mapping::across) width_ = widest_vector();
    if (mapping_ == Mapping::flat) return;
    choose_team();
    if (held_ > 0) launch_ = make_launch(stage.kernel, {.most_cost_to_recompute = -1});
    if (mapping_ == Mapping::along && target.dialect == Dialect::cuda) warp_ = std::min(team_, warp_size);
  }

  Dispatch write() {
    Dims rows = launch_.extents;
    rows.erase(rows.size() - 1);
    const std::int64_t groups = mapping_ == Mapping::flat ? locate_flat(rows) : locate_in_team(rows);
    std::vector<Dims> distinct;
    for (Access access : launch_.accesses) {
      access.strides.back() = 0;
      const auto known = std::ssize(distinct);
      const int number = find_or_append(distinct, access.strides);
      if (number == known) w_.line("const Index row", number, " = ", w_.offset(position_, access.strides, 0, 1), ';');
      const bool is_shifted = access.offset != 0 && access.buffer != Launch::row_scratch;
      starts_.push_back(text("row", number, is_shifted ? " + " + w_.index(access.offset) : ""));
    }
    for (const Program::Block& block : launch_.program.blocks) {
      if (block.level == Level::pass) {
        pass(block);
      } else {
        for (int i = block.begin; i < block.end; ++i) statement(i, false);
      }
    }
    return w_.finish(groups);
  }

 private:
  const Instruction& at(int i) const { return launch_.program.code[i]; }
  const Access& access_of(int i) const { return launch_.accesses[at(i).slot]; }
  bool is_scratch(int i) const { return at(i).has_access() && access_of(i).buffer == Launch::row_scratch; }

  /// Whether it reads or writes adjacent elements of memory.
  bool is_dense(int i) const {
    return (at(i).opcode == Opcode::load || at(i).writes()) && !is_scratch(i) &&
           launch_.program.strides[at(i).slot] == Stride::unit;
  }

  int widest_vector() const {
    int narrowest = vector_bytes;
    for (int i = 0; i < std::ssize(launch_.program.code); ++i) {
      if (is_dense(i) && at(i).dtype != DType::bool_) narrowest = std::min(narrowest, size_of(at(i).dtype));
    }
    const int width = std::clamp(vector_bytes / narrowest, 4, most_vector_width);
    for (int i = 0; i < std::ssize(launch_.program.code); ++i) {
      if (!is_dense(i)) continue;
      const auto is_aligned = [&](std::int64_t bytes) {
        return bytes % std::min(vector_bytes, width * size_of(at(i).dtype)) == 0;
      };
      const Access& access = access_of(i);
      if (!is_aligned(access.offset) || !std::all_of(access.strides.begin(), access.strides.end() - 1, is_aligned))
        return 1;
    }
    return launch_.columns() % width == 0 ? width : 1;
  }

  /// There are few choices, so that a new size seldom means a new kernel.
  void choose_team() {
    const std::int64_t vectors = launch_.columns() / width_;
    if (mapping_ == Mapping::across) {
      team_ = std::max(1, w_.group_size() / warp_size);
      return;
    }
    for (const int size : {4, warp_size, w_.group_size()}) {
      team_ = std::min(size, w_.group_size());
      if (vectors <= std::int64_t{team_} * usual_vectors_per_thread) break;
    }
    const bool has_passes = std::ranges::count(launch_.program.blocks, Level::pass, &Program::Block::level) > 1;
    const std::int64_t each = ceil_div(vectors, team_);
    if (has_passes && each <= most_vectors_in_registers)
      held_ = each <= usual_vectors_per_thread ? usual_vectors_per_thread : most_vectors_in_registers;
  }

  std::int64_t locate_flat(Dims rows) {
    const bool is_one_row = rows.product() == 1;
    if (is_one_row) rows = {};
    rows.push_back(launch_.columns() / width_);
    w_.line("const Index number = (Index)GROUP * ", w_.group_size(), " + THREAD;");
    w_.line("if (number >= ", w_.index(rows.product()), ") return;");
    position_ = w_.unravel("number", rows);
    w_.line("const Index first = ", position_.back(), " * ", width_, ';');
    position_.pop_back();
    return ceil_div(rows.product(), w_.group_size());
  }

  /// A team past the last row stays for the barriers, on a row of no columns.
  std::int64_t locate_in_team(const Dims& rows) {
    const int teams = w_.group_size() / team_;
    if (mapping_ == Mapping::along) w_.line("const i32 team = THREAD / ", team_, ", member = THREAD % ", team_, ';');
    if (mapping_ == Mapping::across) w_.line("const i32 team = THREAD % ", teams, ", member = THREAD / ", teams, ';');
    w_.line("const Index number = (Index)GROUP * ", teams, " + team;");
    w_.line("const bool exists = number < ", w_.index(rows.product()), ';');
    w_.line("const Index row = exists ? number : 0, columns = exists ? ", w_.index(launch_.columns()), " : 0;");
    position_ = w_.unravel("row", rows);
    return ceil_div(rows.product(), teams);
  }

  std::string vector_type(DType dtype) {
    std::string name = text(type_of(dtype), 'x', width_);
    w_.declare(text("typedef struct ALIGNED(", std::min(vector_bytes, width_ * size_of(dtype)), ") { ", type_of(dtype),
                    " e[", width_, "]; } ", name, ';'));
    return name;
  }

  std::string vector_place(int i) {
    w_.needs_alignment(access_of(i).buffer);
    return w_.place(access_of(i).buffer, vector_type(at(i).dtype),
                    text(starts_[at(i).slot], " + first * ", size_of(at(i).dtype)));
  }

  void pass(const Program::Block& block) {
    std::vector<int> reductions;
    std::vector<int> moved_as_vectors;
    for (int i = block.begin; i < block.end; ++i) {
      const Instruction& x = at(i);
      if (x.opcode == Opcode::reduce) {
        reductions.push_back(i);
        w_.line(type_of(x.dtype), " v", i, " = ", literal(identity_of(x.reduction, x.dtype), x.dtype), ';');
      }
      if (is_scratch(i) && x.writes()) w_.line(type_of(x.dtype), " held", x.slot, '[', held_, "][", width_, "];");
      if (width_ > 1 && is_dense(i)) moved_as_vectors.push_back(i);
    }
    if (held_ > 0) {
      w_.line("#pragma unroll");
      w_.line("for (i32 k = 0; k < ", held_, "; ++k) {");
      w_.line("const Index first = (member + k * ", team_, ") * ", width_, ';');
      w_.line("if (first >= columns) continue;");
    } else if (mapping_ != Mapping::flat) {
      w_.line("for (Index first = member * ", width_, "; first < columns; first += ", team_ * width_, ") {");
    }
    for (const int i : moved_as_vectors)
      w_.line(vector_type(at(i).dtype), " vector", i, at(i).writes() ? "" : " = " + vector_place(i), ';');
    w_.line("#pragma unroll");
    w_.line("for (i32 e = 0; e < ", width_, "; ++e) {");
    for (int i = block.begin; i < block.end; ++i) statement(i, true);
    w_.line('}');
    for (const int i : moved_as_vectors) {
      if (at(i).writes()) w_.line(vector_place(i), " = vector", i, ';');
    }
    if (mapping_ != Mapping::flat) w_.line('}');
    for (std::size_t done = 0; done < reductions.size(); done += reductions_at_once) {
      share(std::span(reductions).subspan(done, std::min(reductions_at_once, reductions.size() - done)));
    }
  }

  void join(int i, const std::string& term) {
    const Instruction& x = at(i);
    w_.line("{ const ", type_of(x.dtype), " term = ", term, "; v", i, " = ",
            expression(combiner_of(x.reduction), x.dtype, x.dtype, std::array{text('v', i), std::string("term")}),
            "; }");
  }

  /// Leaves each reduction's result with every member: by shuffles within a warp, and then through shared memory.
  void share(std::span<const int> reductions) {
    for (int distance = warp_ / 2; distance > 0; distance /= 2) {
      for (const int i : reductions) join(i, text("SHUFFLE(v", i, ", ", distance, ')'));
    }
    int partials = team_ / warp_;
    if (partials == 1) return;
    const int teams = w_.group_size() / team_;
    const auto slot = [&](const int& i, const std::string& partial) {
      const std::string name = text("partials_", type_of(at(i).dtype), '_', &i - reductions.data());
      w_.declare_shared(name, at(i).dtype, w_.group_size() / warp_);
      return text(name, "[(", partial, ") * ", teams, " + team]");
    };
    const auto join_partials = [&](const std::string& first, int step) {
      for (const int& i : reductions) w_.line('v', i, " = ", slot(i, first), ';');
      w_.line("for (i32 other = ", first, " + ", step, "; other < ", partials, "; other += ", step, ") {");
      for (const int& i : reductions) join(i, slot(i, "other"));
      w_.line('}');
    };
    for (const int& i : reductions)
      w_.line("if (member % ", warp_, " == 0) ", slot(i, text("member / ", warp_)), " = v", i, ';');
    w_.line("BARRIER();");
    if (partials > most_partials_per_thread) {
      w_.line("if (member < ", most_partials_per_thread, ") {");
      join_partials("member", most_partials_per_thread);
      for (const int& i : reductions) w_.line(slot(i, "member"), " = v", i, ';');
      w_.line('}');
      w_.line("BARRIER();");
      partials = most_partials_per_thread;
    }
    join_partials("0", 1);
    w_.line("BARRIER();");
  }

  std::string byte_offset(int i) {
    const Stride stride = launch_.program.strides[at(i).slot];
    if (stride == Stride::zero) return starts_[at(i).slot];
    const std::int64_t step = access_of(i).strides.back();
    return text(starts_[at(i).slot], " + (first + e) * ", stride == Stride::unit ? text(step) : w_.index(step));
  }

  /// The register that stands for an element of memory, if one does.
  std::optional<std::string> in_register(int i) const {
    if (is_scratch(i)) return text("held", at(i).slot, "[k][e]");
    if (width_ > 1 && is_dense(i)) return text("vector", i, ".e[e]");
    return std::nullopt;
  }

  void statement(int i, bool in_pass) {
    const Instruction& x = at(i);
    std::vector<std::string> operands;
    for (const int operand : x.used()) operands.push_back(text('v', operand));
    if (x.opcode == Opcode::reduce) return join(i, operands[0]);
    if (!x.writes()) return w_.line("const ", type_of(x.dtype), " v", i, " = ", value(i, operands), ';');
    const std::optional<std::string> held = in_register(i);
    const char* guard = in_pass || mapping_ == Mapping::flat ? "" : "if (exists && member == 0) ";
    w_.line(guard, held ? *held : w_.place(access_of(i).buffer, type_of(x.dtype), byte_offset(i)), " = ", operands[0],
            ';');
  }

  std::string value(int i, const std::vector<std::string>& operands) {
    const Instruction& x = at(i);
    if (x.opcode == Opcode::parameter) return w_.element(launch_.parameters[x.slot], x.dtype);
    if (x.opcode == Opcode::iota) return byte_offset(i);
    if (x.opcode == Opcode::gather) {
      return w_.load(access_of(i).buffer, x.dtype, text(byte_offset(i), " + ", operands[0], " * ", size_of(x.dtype)));
    }
    if (x.opcode == Opcode::load) {
      const std::optional<std::string> held = in_register(i);
      return held ? cast(*held, x.dtype == DType::bool_ ? DType::uint8 : x.dtype, x.dtype)
                  : w_.load(access_of(i).buffer, x.dtype, byte_offset(i));
    }
    if (!x.is(Primitive::require)) return expression(x.primitive, at(x.used().back()).dtype, x.dtype, operands);
    // A team past the last row holds the identities of its reductions, which are nobody's data.
    w_.line("if (", mapping_ == Mapping::flat ? "" : "exists && ", '!', operands[1], " && CLAIM(",
            w_.pointer(Dispatch::fault_record), ", ", w_.element(check_numbers_[x.slot], DType::int32), ")) ",
            w_.place(Dispatch::fault_record, "u64", "8"), " = (u", 8 * size_of(x.dtype), ')', operands[0], ", ",
            w_.place(Dispatch::fault_record, "i64", "16"), " = ", w_.element(checks_[x.slot].bound, DType::int64), ';');
    return text(operands[1], " ? ", operands[0], " : 0");
  }

  Launch launch_;
  Mapping mapping_;
  std::span<const Check> checks_;
  std::span<const int> check_numbers_;
  Writer w_;
  int width_ = 1;  ///< Adjacent elements that a thread takes at a time.
  int team_ = 1;   ///< Threads to a row.
  int warp_ = 1;   ///< Of those, how many can exchange registers.
  int held_ = 0;   ///< Vectors that each thread keeps in registers from pass to pass, or 0 if it reads them again.
  std::vector<std::string> position_;
  std::vector<std::string> starts_;  ///< For each access, the offset of its row.
};

}  // namespace

Dispatch write_fused(const Stage& stage, const Target& target, std::span<const BufferFacts> buffers,
                     std::span<const int> check_numbers, bool vectors) {
  return FusedWriter(stage, target, buffers, check_numbers, vectors).write();
}

}  // namespace onefold::gpu
