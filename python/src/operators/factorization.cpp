#include "onefold/ops/factorization.h"

#include "listing.h"

namespace onefold::python {

template <>
struct Conversion<linalg::MatrixOrder> {
  static constexpr auto name = const_name("float | str");

  static linalg::MatrixOrder from(nb::handle object, Siblings /*siblings*/ = {}) {
    if (PyUnicode_Check(object.ptr())) return Conversion<std::string_view>::from(object);
    return Conversion<double>::from(object);
  }
};

void bind_factorization(nb::module_& m) {
  using namespace linalg;
  nb::module_ extension = m.def_submodule("linalg");
  binary(extension, "solve", solve,
         "X of x1 @ X = x2, for each square matrix of x1.\n\n"
         "x2 is one vector [n] or a stack [..., n, k], and the batch axes broadcast. A singular matrix raises\n"
         "ValueError.");
  unary(extension, "inv", inv, "The inverse of each square matrix. A singular one raises ValueError.");
  unary(extension, "det", det,
        "The determinant of each square matrix. Its derivatives of every order are right at singular ones too.");
  define(extension, "matrix_power", matrix_power, "x"_a, "n"_a, keywords, out(),
         "Each square matrix to an integer power, by repeated squaring.\n\n"
         "A negative power is that of the inverse. For any other, integers keep their dtype.");
  define(extension, "cholesky", cholesky, "x"_a, keywords, "upper"_a = false, out(),
         "L of x = L @ L^H, from the lower triangle of x, or with upper U of x = U^H @ U, from the upper one.\n\n"
         "A matrix that is not positive definite raises ValueError. The gradient is Hermitian.");
  unary(extension, "eigvalsh", eigvalsh,
        "The real, ascending eigenvalues of the Hermitian matrices with the lower triangles of x.");
  unary(extension, "eigvals", eigvals, "The complex eigenvalues of each square matrix, in the order that eig gives.");
  unary(extension, "svdvals", svdvals, "The real, descending singular values of each matrix.");
  define(extension, "pinv", pinv, "x"_a, keywords, optional("rtol"), out(),
         "The Moore-Penrose inverse of each matrix.\n\n"
         "Singular values up to rtol times the largest count as 0. rtol broadcasts to the batch axes, and for [m, n]\n"
         "is max(m, n) * eps unless given, or as in matrix_rank for a half type. In the gradient, the values that\n"
         "are dropped stay dropped.");
  define(extension, "matrix_rank", matrix_rank, "x"_a, keywords, optional("rtol"), out(),
         "How many singular values of each matrix exceed rtol times the largest, as int64.\n\n"
         "rtol broadcasts to the batch axes, and for [m, n] is max(m, n) * eps unless given. A half type takes\n"
         "float32's, plus sqrt(min(m, n)) / 2 times its own eps. A matrix that holds NaN or infinity raises\n"
         "ValueError.");
  define(extension, "matrix_norm", matrix_norm, "x"_a, keywords, "keepdims"_a = false, "ord"_a = "fro", out(),
         "A norm of each matrix.\n\n"
         "'fro' is the 2-norm of the elements, and 'nuc' the sum of the singular values. 2 is the largest singular\n"
         "value, and 1 and inf the largest sum of magnitudes in a column and in a row. -2, -1 and -inf are the\n"
         "smallest, which is an error where there is none.");

  // onefold/linalg.py names the results of these, and documents them.
  define(extension, "slogdet", slogdet, "x"_a);
  define(extension, "qr", qr, "x"_a, "mode"_a);
  define(extension, "eigh", eigh, "x"_a);
  define(extension, "eig", eig, "x"_a);
  define(extension, "svd", svd, "x"_a, "full_matrices"_a);
}

}  // namespace onefold::python
