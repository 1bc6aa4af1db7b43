#include "backends/gpu/codegen/sharing.h"

#include "backends/gpu/codegen/expressions.h"

namespace onefold::gpu {
namespace {

constexpr int most_parts_per_thread = 16;
constexpr std::size_t reductions_at_once = 4;  // which bounds the shared memory

void shuffle(Writer& w, std::span<const Partial> partials, int members) {
  for (int distance = members / 2; distance > 0; distance /= 2) {
    for (const Partial& x : partials) join(w, x, text("SHUFFLE(", x.name, ", ", distance, ')'));
  }
}

void share_in_memory(Writer& w, std::span<const Partial> partials, int team, int warp) {
  int parts = team / warp;
  const auto slot = [&](const Partial& x, const std::string& part) {
    const std::string name = text("parts", &x - partials.data());
    w.declare_shared(name, DType::uint64, w.group_size() / warp);
    return text("((SHARED_POINTER ", type_of(x.dtype), "*)", name, ")[(", part, ") * ", w.group_size() / team,
                " + team]");
  };
  const auto join_parts = [&](const std::string& first, int step) {
    for (const Partial& x : partials) w.line(x.name, " = ", slot(x, first), ';');
    w.line("for (i32 other = ", first, " + ", step, "; other < ", parts, "; other += ", step, ") {");
    for (const Partial& x : partials) join(w, x, slot(x, "other"));
    w.line('}');
  };
  for (const Partial& x : partials)
    w.line("if (member % ", warp, " == 0) ", slot(x, text("member / ", warp)), " = ", x.name, ';');
  w.line("BARRIER();");
  if (parts <= warp) {
    for (const Partial& x : partials) w.line(x.name, " = ", slot(x, text("member % ", parts)), ';');
    shuffle(w, partials, parts);
  } else {
    if (parts > most_parts_per_thread) {
      const int joiners = std::max(4, parts / most_parts_per_thread);
      w.line("if (member < ", joiners, ") {");
      join_parts("member", joiners);
      for (const Partial& x : partials) w.line(slot(x, "member"), " = ", x.name, ';');
      w.line('}');
      w.line("BARRIER();");
      parts = joiners;
    }
    join_parts("0", 1);
  }
  w.line("BARRIER();");
}

}  // namespace

void join(Writer& w, const Partial& partial, const std::string& term) {
  const auto& [name, reduction, dtype] = partial;
  w.line("{ const ", type_of(dtype), " term = ", term, "; ", name, " = ",
         expression(combiner_of(reduction), dtype, dtype, std::array{name, std::string("term")}), "; }");
}

void share(Writer& w, std::span<const Partial> partials, int team, int warp) {
  shuffle(w, partials, warp);
  for (std::size_t done = 0; team > warp && done < partials.size(); done += reductions_at_once)
    share_in_memory(w, partials.subspan(done, std::min(reductions_at_once, partials.size() - done)), team, warp);
}

}  // namespace onefold::gpu
