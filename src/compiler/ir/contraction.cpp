#include "compiler/ir/contraction.h"

#include <cstdlib>

namespace onefold {
namespace {

template <class Predicate>
bool all_accesses(const Contraction& contraction, const Predicate& holds) {
  return std::ranges::all_of(contraction.kernels(), [&](const Kernel* kernel) {
    return std::ranges::all_of(kernel->accesses,
                               [&](const Access& x) { return x.buffer == Contraction::tile || holds(x); });
  });
}

}  // namespace

void coalesce(Contraction& contraction) {
  const Dims& extents = contraction.extents();
  for (int outer = extents.size() - 1; outer >= 0; --outer) {
    for (int inner = 0; inner < extents.size(); ++inner) {
      const auto continues = [&](const Access& x) { return x.strides[outer] == x.strides[inner] * extents[inner]; };
      if (inner == outer || contraction.is_summed(inner) != contraction.is_summed(outer) ||
          !all_accesses(contraction, continues)) {
        continue;
      }
      for (Kernel* kernel : contraction.kernels()) {
        kernel->extents[inner] *= kernel->extents[outer];
        kernel->erase_axis(outer);
      }
      break;
    }
  }
}

std::int64_t reach_of(const Access& access, const Dims& extents) {
  std::int64_t count = 1;
  for (int axis = 0; axis < extents.size(); ++axis) count *= access.strides[axis] != 0 ? extents[axis] : 1;
  return count;
}

const Access& main_access(const Kernel& kernel) {
  const auto rank = [&](const Instruction& x) {
    if (!x.has_access()) return std::pair<int, std::int64_t>(-1, 0);
    const Access& access = kernel.accesses[x.slot];
    return std::pair(access.buffer == Contraction::tile ? 0 : x.writes() ? 2 : 1, reach_of(access, kernel.extents));
  };
  return kernel.accesses[std::ranges::max_element(kernel.code, {}, rank)->slot];
}

void Contraction::split_axis(int axis, std::int64_t inner_extent) {
  for (Kernel* kernel : kernels()) kernel->split_axis(axis, inner_extent);
}

bool varies_along(const Kernel& kernel, int axis) {
  return std::ranges::any_of(kernel.accesses,
                             [&](const Access& x) { return x.buffer != Contraction::tile && x.strides[axis] != 0; });
}

const Access* plain_access(const Kernel& kernel) {
  if (kernel.code.size() != 2 || kernel.code[0].opcode != Opcode::load) return nullptr;
  const Access& loaded = kernel.accesses[kernel.code[0].slot];
  return loaded.buffer != Contraction::tile ? &loaded : &kernel.accesses[kernel.code[1].slot];
}

bool overlaps_along(const Access& access, const Dims& extents, int axis) {
  const auto step = [&](int i) { return std::abs(access.strides[i]); };
  const auto lies_within = [&](int inner, int outer) {
    return step(inner) != 0 && step(inner) <= step(outer) && step(outer) <= step(inner) * (extents[inner] - 1);
  };
  for (int other = 0; other < extents.size(); ++other) {
    if (other != axis && (lies_within(axis, other) || lies_within(other, axis))) return true;
  }
  return false;
}

bool has_windows(const Access& access, const Dims& extents) {
  for (int axis = 0; axis < extents.size(); ++axis) {
    if (overlaps_along(access, extents, axis)) return true;
  }
  return false;
}

bool has_windows(const Contraction& contraction) {
  return std::ranges::any_of(contraction.loaders, [&](const Kernel& loader) {
    return std::ranges::any_of(loader.accesses, [&](const Access& x) {
      return x.buffer != Contraction::tile && has_windows(x, contraction.extents());
    });
  });
}

std::string listing(const Contraction& contraction, const BufferNamer& name) {
  const BufferNamer with_tile = [&](int buffer) { return buffer == Contraction::tile ? "tile" : name(buffer); };
  const std::array titles{"left", "right", "epilogue"};
  std::array<std::string, 3> terms;
  std::string kernels;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const Kernel& kernel = *contraction.kernels()[i];
    const Access* plain = plain_access(kernel);
    terms[i] = plain != nullptr ? text(name(plain->buffer), '+', plain->offset, plain->strides) : titles[i];
    if (plain == nullptr) kernels += text("  ", titles[i], ":\n", listing(kernel, with_tile));
  }
  Dims summed;
  for (int axis = 0; axis < contraction.extents().size(); ++axis) {
    if (contraction.is_summed(axis)) summed.push_back(axis);
  }
  return text("  ", terms[2], " = ", terms[0], " @ ", terms[1], " over ", contraction.extents(), ", summing axes ",
              summed, '\n', kernels);
}

}  // namespace onefold
