#include "backends/cpu/interpreter/along_axis.h"

#include <cmath>

#include "compiler/ir/cost.h"
#include "runtime/parallel.h"

namespace onefold {
namespace {

/// Each sum takes along what the one before lost to rounding, so a long row does not drift.
template <class T>
void running_sums(std::span<T> values) {
  T sum = 0;
  T lost = 0;
  for (T& value : values) {
    const T next = sum + value;
    if constexpr (std::is_floating_point_v<T>) {
      const T taken = next - sum;
      lost = std::isfinite(next) ? lost + ((sum - (next - taken)) + (value - taken)) : 0;
    }
    sum = next;
    value = next + lost;
  }
}

class AlongAxisStep final : public Executable {
 public:
  explicit AlongAxisStep(const AlongAxis& step) : step_(step), rows_(step.source.layout.shape) {
    length_ = std::exchange(rows_.back(), 1);
  }

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    parallel_for(rows_.product(), threads_for(cost_), [&](std::int64_t begin, std::int64_t end) {
      std::vector<Bits> row(length_);
      for (std::int64_t i = begin; i < end; ++i) run_row(buffers, unravel(i, rows_), row.data());
    });
  }

  KernelReport report(const BufferNamer& name) const override { return report_of(step_, "portable", name); }

 private:
  void run_row(std::byte* const* buffers, const Dims& position, void* row) const {
    const auto write = [&](const void* values, DType dtype) {
      const int size = size_of(dtype);
      copy_elements(step_.result.address(buffers, position, size), step_.result.layout.strides.back() * size, values,
                    size, length_, dtype);
    };
    const DType dtype = step_.dtype;
    const int size = size_of(dtype);
    copy_elements(row, size, step_.source.address(buffers, position, size), step_.source.layout.strides.back() * size,
                  length_, dtype);
    const auto scan = [&]<class T>(std::type_identity<T>) { running_sums(std::span(static_cast<T*>(row), length_)); };
    if (!is_floating(dtype)) visit_width(dtype, scan);
    if (dtype == DType::float32) scan(std::type_identity<float>());
    if (dtype == DType::float64) scan(std::type_identity<double>());
    write(row, dtype);
  }

  AlongAxis step_;
  std::int64_t cost_ = cost_of(step_);
  Dims rows_;
  std::int64_t length_;
};

}  // namespace

std::unique_ptr<Executable> compile_along_axis(const AlongAxis& step) { return std::make_unique<AlongAxisStep>(step); }

}  // namespace onefold
