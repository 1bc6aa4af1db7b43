#include "backends/cpu/overwrite_step.h"

#include "runtime/parallel.h"

namespace onefold {
namespace {

class OverwriteStep final : public Executable {
 public:
  OverwriteStep(Call call, std::string_view path) : call_(std::move(call)), path_(path) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const Argument& result = call_.outputs[0];
    const Layout& listed = call_.inputs[2].layout;
    const auto* starts = reinterpret_cast<const std::int64_t*>(buffers[call_.inputs[2].buffer]) + listed.offset;
    Layout part = result.layout;
    copy(buffers, call_.inputs[0], part);
    for (int axis = 0; axis < part.shape.size(); ++axis)
      part.offset += starts[axis * listed.strides[0]] * part.strides[axis];
    copy(buffers, call_.inputs[1], part);
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(call_, path_, name); }

 private:
  /// To the start of this part of the result.
  void copy(std::byte* const* buffers, const Argument& source, const Layout& part) const {
    const Layout& from = source.layout;
    const int size = size_of(source.dtype);
    const Dims rows = without_last(from.shape, 1);
    const auto copy_rows = [&](std::int64_t begin, std::int64_t end) {
      Dims row = unravel(begin, rows);
      for (std::int64_t i = begin; i < end; ++i, advance(row, rows)) {
        copy_elements(buffers[call_.outputs[0].buffer] + (part.offset + dot(row, part.strides)) * size,
                      part.strides.back() * size,
                      buffers[source.buffer] + (from.offset + dot(row, from.strides)) * size,
                      from.strides.back() * size, from.shape.back(), source.dtype);
      }
    };
    parallel_for(rows.product(), threads_for(from.shape.product()), std::cref(copy_rows));
  }

  Call call_;
  std::string_view path_;
};

}  // namespace

std::unique_ptr<Executable> compile_overwrite_at(const Call& call, std::string_view path) {
  return std::make_unique<OverwriteStep>(call, path);
}

}  // namespace onefold
