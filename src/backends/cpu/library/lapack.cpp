#include "backends/cpu/library/lapack.h"

#ifdef ONEFOLD_HAS_LAPACK
#include "backends/cpu/library/factorizer.h"
#include "backends/cpu/library/library_call.h"
#include "backends/cpu/library/matmul.h"
#include "compiler/ir/cost.h"
#include "runtime/parallel.h"
#endif

namespace onefold {

#ifdef ONEFOLD_HAS_LAPACK
namespace {

std::string explanation(Refusal refusal, const std::string& which) {
  const auto of_repeated = [&](std::string_view needed, std::string_view used) {
    return text("the gradient of the vectors and the second derivative of the values need ", needed,
                ", but the loss uses ", used, " ones", which,
                ". Leave those and their vectors out, or perturb the matrix");
  };
  switch (refusal) {
    case Refusal::no_rank:
      return text("a rank needs finite elements, got NaN or infinity", which, ". Find them with isfinite");
    case Refusal::bad_tolerance: return text("rtol must be at least 0, got a negative value or NaN", which);
    case Refusal::dependent_columns:
      return text(
          "the gradient of Q, of R and of the extra vectors of a full SVD needs independent columns, but one "
          "depends on those before it",
          which, ". Use only the columns before that one, or perturb the matrix");
    case Refusal::repeated_eigenvalues: return of_repeated("distinct eigenvalues", "repeated");
    case Refusal::repeated_singular_values: return of_repeated("distinct, nonzero singular values", "repeated or zero");
    case Refusal::defective:
      return text("the gradient needs a basis of eigenvectors, but they are dependent to within rounding", which,
                  ". Perturb the matrix, or use a function of the matrix itself, such as trace or det");
  }
  return text("the device gave an unknown answer to a check", which);
}

template <class T>
class LapackStep final : public Executable {
 public:
  explicit LapackStep(const Lapack& step) : step_(step), batch_(without_last(step.result.layout.shape, 1)) {}

  void run(std::byte* const* buffers, std::byte* /*workspace*/) const override {
    const std::int64_t count = batch_.product();
    const int threads = threads_for(cost_);
    const bool shares_items = shares_whole_items(count, threads);
    const LibraryCall call(!shares_items && threads > 1);
    blaming(step_.blamed, [&] {
      if (shares_items) {
        parallel_for(count, threads, [&](std::int64_t begin, std::int64_t end) { run_items(buffers, begin, end, 1); });
      } else {
        run_items(buffers, 0, count, threads);
      }
    });
  }

  KernelReport report(const BufferNamer& name) const override {
    return report_of(step_, step_.problem.routine == LapackRoutine::check ? "host" : "lapack", name);
  }

 private:
  using Real = fortran::Real<T>;

  void run_items(std::byte* const* buffers, std::int64_t begin, std::int64_t end, int threads) const {
    const LibraryThreads limit(threads);
    Factorizer<T> factorizer(step_.problem);
    for (std::int64_t i = begin; i < end; ++i) {
      const Dims position = unravel(i, batch_);
      const auto item = [&](const Operand& x) {
        Real* const first = reinterpret_cast<Real*>(buffers[x.buffer]) + x.layout.offset;
        return Strided<Real>{first + dot(position, x.layout.strides), x.layout.strides.back()};
      };
      const int info =
          factorizer.run(item(step_.operands.front()), item(step_.operands.back()), item(step_.result).first);
      if (info != 0) refuse(info, position);
    }
  }

  [[noreturn]] void refuse(int info, const Dims& position) const {
    const LapackProblem& problem = step_.problem;
    const std::string which = position.empty() ? "" : text(" in matrix ", position, " of the batch");
    check(info > 0, ErrorKind::state, "LAPACK refused argument ", -info, " of ", name_of(problem.routine));
    if (problem.routine == LapackRoutine::check) fail(ErrorKind::value, explanation(static_cast<Refusal>(info), which));
    check(problem.routine != LapackRoutine::solve, ErrorKind::value, "the matrix must not be singular, but pivot ",
          info, " of ", problem.rows, " is 0", which);
    check(problem.routine != LapackRoutine::cholesky, ErrorKind::value,
          "the matrix must be positive definite, but its leading minor of order ", info, " is not positive", which);
    fail(ErrorKind::value, "LAPACK's iteration did not converge", which);
  }

  Lapack step_;
  std::int64_t cost_ = cost_of(step_);
  Dims batch_;
};

template <class Real>
std::unique_ptr<Executable> step_over(const Lapack& step) {
  if (step.problem.is_complex) return std::make_unique<LapackStep<std::complex<Real>>>(step);
  return std::make_unique<LapackStep<Real>>(step);
}

}  // namespace

std::unique_ptr<Executable> compile_lapack(const Lapack& step) {
  return step.dtype == DType::float32 ? step_over<float>(step) : step_over<double>(step);
}

#else

std::unique_ptr<Executable> compile_lapack(const Lapack& step) {
  blaming(step.blamed, [] {
    fail(ErrorKind::state, "this build has no LAPACK. Install OpenBLAS (libopenblas-openmp-dev) and build again");
  });
  return nullptr;
}

#endif

}  // namespace onefold
