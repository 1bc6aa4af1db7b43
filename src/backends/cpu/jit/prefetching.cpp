#include "backends/cpu/jit/prefetching.h"

namespace onefold::jit {
namespace {

struct Pass {
  int begin, end;
  int streams = 0;  ///< Those that wait for memory during it.

  double time_for_another_stream() const { return static_cast<double>(end - begin) / (streams + 1); }
};

}  // namespace

std::vector<Prefetch> plan_prefetches(const Program& program, bool streams) {
  std::vector<Pass> passes;
  for (const auto [level, begin, end] : program.blocks) {
    if (level == Program::Level::pass) passes.push_back({begin, end});
  }
  std::vector<Prefetch> prefetches;
  std::vector<int> rows;
  std::vector<bool> is_known(program.strides.size());  // later passes find the row in the cache
  for (Pass& pass : passes) {
    for (int i = pass.begin; i < pass.end; ++i) {
      const Instruction& x = program.code[i];
      if (!x.has_access() || is_known[x.slot]) continue;
      const Stride stride = program.strides[x.slot];
      const bool leads = program.prefetches_pairs && (stride == Stride::two || stride == Stride::first_of_pair);
      if (x.opcode == Opcode::load && (stride == Stride::prefetched || leads)) {
        is_known[x.slot] = true;
        prefetches.push_back({pass.begin, Prefetch::Kind::to_read, i});
        if (stride == Stride::prefetched) rows.push_back(i);
      } else if (x.opcode == Opcode::gather && stride == Stride::zero && x.operands[0] >= pass.begin) {
        // Indices jump about their row, so the processor cannot tell what comes next.
        prefetches.push_back({pass.begin, Prefetch::Kind::next_row, i});
      } else if (stride == Stride::prefetched || stride == Stride::streaming) {
        ++pass.streams;
        if (stride == Stride::prefetched || !streams) prefetches.push_back({pass.begin, Prefetch::Kind::to_write, i});
      }
    }
  }
  if (passes.size() < 2) return prefetches;
  // The next row is fetched a part in each pass, so that memory never stands idle.
  for (const int load : rows) {
    Pass& pass = *std::ranges::max_element(passes, {}, &Pass::time_for_another_stream);
    ++pass.streams;
    prefetches.push_back({pass.begin, Prefetch::Kind::next_row, load});
  }
  return prefetches;
}

}  // namespace onefold::jit
