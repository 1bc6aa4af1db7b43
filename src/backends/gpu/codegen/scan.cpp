// Running sums. A team of threads goes through a chunk of a row, a tile at a time. Every partial sum is of neighbouring
// terms, and takes along what it lost to rounding, as on the CPU.

#include "backends/gpu/codegen/step_writer.h"
#include "backends/gpu/codegen/tiling.h"

namespace onefold::gpu {
namespace {

constexpr int each = 8;  // of a tile's elements, for a thread
constexpr std::int64_t enough_groups = 1024;
constexpr std::int64_t least_tiles_to_split = 8;

struct Division {
  Dims rows;
  std::int64_t length;
  bool across;  ///< Neighbouring threads take neighbouring rows, because the rows are interleaved in memory.
  std::int64_t team;
  std::int64_t chunk_length;
  std::int64_t chunks;
};

Division divide(const Layout& source, int group_size) {
  const Dims rows = without_last(source.shape, 1);
  const std::int64_t length = source.shape.back();
  const bool across = !rows.empty() && rows.back() >= warp_size && std::abs(source.strides[rows.size() - 1]) == 1;
  const std::int64_t team = team_for(length, each, across ? std::max(group_size / warp_size, 1) : group_size);
  const std::int64_t tiles = ceil_div(length, team * each);
  const std::int64_t groups = ceil_div(rows.product(), group_size / team);
  // The chunks of a row are at most a tile's worth, so that adding up those before one costs no more than a tile.
  const std::int64_t chunks =
      tiles < least_tiles_to_split ? 1 : std::clamp<std::int64_t>(enough_groups / groups, 1, team * each);
  const std::int64_t chunk_length = ceil_div(tiles, chunks) * team * each;
  return {rows, length, across, team, chunk_length, ceil_div(length, chunk_length)};
}

class ScanWriter {
 public:
  /// `totals` has the sum and the loss of each chunk, in the shape [rows, chunks, 2].
  ScanWriter(const AlongAxis& step, const Division& division, const Operand& totals, Passes& passes)
      : step_(step), division_(division), totals_(totals), w_(passes, {step.source, step.result, totals}) {
    locate();
  }

  void write_totals() {
    go_through_tiles([] {});
    w_.line("if (member == 0 && exists) {");
    w_.line(total(chunk_, "0"), " = carry; ", total(chunk_, "1"), " = carry_lost;");
    w_.line('}');
    launch();
  }

  void write_results() {
    if (division_.chunks > 1) carry_earlier_chunks();
    go_through_tiles([&] {
      w_.line("sum = carry; sum_lost = carry_lost;");
      w_.line("if (member > 0) {");
      join("sum", "sums[slot - 1]", "losses[slot - 1]");
      w_.line('}');
      w_.for_each_k(each, [&] {
        join("sum", in_run(), "0");
        w_.line(in_run(), " = sum + sum_lost;");
      });
      w_.line("BARRIER();");
      for_each_in_memory([&](const Position& at, const std::string& staged) {
        w_.line("if (i < end) ", w_.lvalue(step_.result, step_.dtype, at), " = ", staged, ';');
      });
    });
    launch();
  }

 private:
  std::int64_t teams() const { return w_.group_size() / division_.team; }
  void launch() { w_.launch(ceil_div(division_.chunks * division_.rows.product(), teams())); }

  /// A team past the last row stays for the barriers, on a chunk of no elements.
  void locate() {
    w_.declare_shared("tile", step_.dtype, w_.group_size() * (each + 1));
    w_.declare_shared("sums", step_.dtype, w_.group_size());
    w_.declare_shared("losses", step_.dtype, w_.group_size());
    w_.line("const i32 members = (i32)", w_.index(division_.team), ", teams = (i32)", w_.index(teams()), ';');
    w_.line(division_.across ? "const i32 team = THREAD % teams, member = THREAD / teams;"
                             : "const i32 team = THREAD / members, member = THREAD % members;");
    w_.line("const i32 slot = team * members + member, last = team * members + members - 1;");
    w_.line("const Index number = (Index)GROUP * teams + team;");
    w_.line("const bool exists = number < ", w_.index(division_.chunks * division_.rows.product()), ';');
    const Position outer = w_.unravel("number", {division_.chunks, division_.rows.product()});
    chunk_ = outer[0];
    row_number_ = outer[1];
    row_ = w_.unravel(row_number_, division_.rows);
    w_.line("const Index chunk_length = ", w_.index(division_.chunk_length), ", length = ", w_.index(division_.length),
            ", begin = exists ? ", chunk_, " * chunk_length : 0;");
    w_.line("const Index end = !exists ? 0 : begin + chunk_length < length ? begin + chunk_length : length;");
    w_.line(type_of(step_.dtype), " carry = 0, carry_lost = 0, sum = 0, sum_lost = 0;");
  }

  std::string total(const std::string& chunk, const std::string& part) {
    return w_.lvalue(totals_, step_.dtype, {row_number_, chunk, part});
  }

  /// The thread's own run of neighbouring elements.
  static std::string in_run() { return text("tile[slot * ", each + 1, " + k]"); }

  /// Neighbouring members take neighbouring elements.
  void for_each_in_memory(const std::function<void(const Position&, const std::string& staged)>& body) {
    w_.for_each_k(each, [&] {
      w_.line("const Index i = begin + done + k * members + member;");
      body(with(row_, {"i"}), text("tile[", padded(text("(team * ", each, " + k) * members + member"), each), ']'));
    });
  }

  void join(const std::string& sum, const std::string& term, const std::string& lost) {
    w_.line('{');
    w_.line("const ", type_of(step_.dtype), " term = ", term, ", next = ", sum_of(step_.dtype, sum, "term"), ';');
    if (is_floating(step_.dtype)) {
      w_.line(sum, "_lost = next - next == 0 ? ", sum, "_lost", lost == "0" ? "" : " + " + lost, " + ((", sum,
              " - (next - (next - ", sum, "))) + (term - (next - ", sum, "))) : 0;");
    }
    w_.line(sum, " = next;");
    w_.line('}');
  }

  /// Leaves in `sums` and `losses` each member's `sum` together with those of the members before it.
  void scan_team() {
    const auto publish = [&] {
      w_.line("sums[slot] = sum; losses[slot] = sum_lost;");
      w_.line("BARRIER();");
    };
    publish();
    w_.line("for (i32 distance = 1; distance < members; distance *= 2) {");
    w_.line("if (member >= distance) {");
    join("sum", "sums[slot - distance]", "losses[slot - distance]");
    w_.line('}');
    w_.line("BARRIER();");
    publish();
    w_.line('}');
  }

  void carry_team_total() {
    join("carry", "sums[last]", "losses[last]");
    w_.line("BARRIER();");
  }

  void carry_earlier_chunks() {
    w_.for_each_k(each, [&] {
      w_.line("const Index earlier = member * ", each, " + k;");
      w_.line("if (exists && earlier < ", chunk_, ") {");
      join("sum", total("earlier", "0"), total("earlier", "1"));
      w_.line('}');
    });
    scan_team();
    carry_team_total();
  }

  void go_through_tiles(const std::function<void()>& use_tile) {
    w_.line("for (Index done = 0; done < chunk_length; done += members * ", each, ") {");
    for_each_in_memory([&](const Position& at, const std::string& staged) {
      w_.line(staged, " = i < end ? ", w_.read(step_.source, step_.dtype, at), " : 0;");
    });
    w_.line("BARRIER();");
    w_.line("sum = sum_lost = 0;");
    w_.for_each_k(each, [&] { join("sum", in_run(), "0"); });
    scan_team();
    use_tile();
    carry_team_total();
    w_.line('}');
  }

  const AlongAxis& step_;
  const Division& division_;
  const Operand& totals_;
  StepWriter w_;
  Position row_;
  std::string row_number_;
  std::string chunk_;
};

}  // namespace

void write_scan(const AlongAxis& step, Passes& passes) {
  const Division division = divide(step.source.layout, usual_group_size(passes.target));
  Operand totals = step.result;
  if (division.chunks > 1) {
    totals = passes.temporary({division.rows.product(), division.chunks, 2}, step.dtype);
    ScanWriter(step, division, totals, passes).write_totals();
  }
  ScanWriter(step, division, totals, passes).write_results();
}

}  // namespace onefold::gpu
