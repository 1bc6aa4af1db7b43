/* The interface between Onefold and a device plug-in, in plain C. docs/plugins.md is its guide.
 *
 * No number or field here ever changes. Structs only grow at the end, and each starts with its `struct_size`, so
 * read a field only if the struct is large enough to hold it. Decline any number that you do not know.
 *
 * A function that returns `OnefoldReason` gives NULL for yes or success, and otherwise text that stays valid until the
 * next call on that device. Calls on one device never overlap, but may come from any thread. What they are handed is
 * valid only during the call. */
#ifndef ONEFOLD_PLUGIN_H
#define ONEFOLD_PLUGIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ONEFOLD_PLUGIN_VERSION 1

typedef const char* OnefoldReason;

enum OnefoldDType {
  ONEFOLD_BOOL = 0, /* One byte, 0 or 1. */
  ONEFOLD_INT8 = 1,
  ONEFOLD_INT16 = 2,
  ONEFOLD_INT32 = 3,
  ONEFOLD_INT64 = 4,
  ONEFOLD_UINT8 = 5,
  ONEFOLD_UINT16 = 6,
  ONEFOLD_UINT32 = 7,
  ONEFOLD_UINT64 = 8,
  ONEFOLD_FLOAT16 = 9, /* Primitives only move and cast the two half types. */
  ONEFOLD_BFLOAT16 = 10,
  ONEFOLD_FLOAT32 = 11,
  ONEFOLD_FLOAT64 = 12
};

#define ONEFOLD_DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))

/* Each primitive has one output, and means what onefold/primitives.h says. Attributes are in braces. */
enum OnefoldOp {
  ONEFOLD_OP_COMPOSITE = 0, /* The call's `name` says which. */

  ONEFOLD_OP_COPY = 1, /* (x). Both sides may have any strides, even on a device that is contiguous only. */
  ONEFOLD_OP_FILL = 2, /* (value), which is on the host. */
  ONEFOLD_OP_IOTA = 3, /* (). The output has one axis. */
  /* (a, b) {a_transposed, b_transposed}. [batch..., m, k] by [batch..., k, n], where an operand whose flag is set comes
   * with its last two axes swapped. Decline the flags, and it is asked again without them. */
  ONEFOLD_OP_MATMUL = 4,

  /* {axis}. The tensors differ in shape on that axis alone. Indices are int64, in range and not negative. */
  ONEFOLD_OP_GATHER = 16,      /* (x, index) */
  ONEFOLD_OP_SCATTER_SET = 17, /* (index, updates). The output holds the base already. */
  ONEFOLD_OP_SCATTER_ADD = 18,
  ONEFOLD_OP_REDUCE_SUM = 19, /* (x). The axis stays, with size 1. */
  ONEFOLD_OP_REDUCE_PROD = 20,
  ONEFOLD_OP_REDUCE_MAX = 21,
  ONEFOLD_OP_REDUCE_MIN = 22,
  ONEFOLD_OP_SCAN = 23,    /* (x) */
  ONEFOLD_OP_ARGSORT = 24, /* (x) {axis, descending} */

  /* Elementwise: the tensors have one shape. */
  ONEFOLD_OP_CAST = 64,
  ONEFOLD_OP_BITCAST = 65, /* Only within a kernel. Elsewhere it is a copy. */
  ONEFOLD_OP_SELECT = 66,  /* (condition, then, else) */
  ONEFOLD_OP_ADD = 67,
  ONEFOLD_OP_SUB = 68,
  ONEFOLD_OP_MUL = 69,
  ONEFOLD_OP_DIV = 70,
  ONEFOLD_OP_REM = 71,
  ONEFOLD_OP_FMA = 72,
  ONEFOLD_OP_NEG = 73,
  ONEFOLD_OP_ABS = 74,
  ONEFOLD_OP_MIN = 75,
  ONEFOLD_OP_MAX = 76,
  ONEFOLD_OP_COPYSIGN = 77,
  ONEFOLD_OP_SQRT = 78,
  ONEFOLD_OP_FLOOR = 79,
  ONEFOLD_OP_ROUND = 80,
  ONEFOLD_OP_EQ = 81,
  ONEFOLD_OP_LT = 82,
  ONEFOLD_OP_LE = 83,
  ONEFOLD_OP_AND = 84,
  ONEFOLD_OP_OR = 85,
  ONEFOLD_OP_XOR = 86,
  ONEFOLD_OP_SHL = 87,
  ONEFOLD_OP_SHR = 88,
  ONEFOLD_OP_EXP = 89,
  ONEFOLD_OP_EXPM1 = 90,
  ONEFOLD_OP_LOG = 91,
  ONEFOLD_OP_LOG1P = 92,
  ONEFOLD_OP_SIN = 93,
  ONEFOLD_OP_COS = 94,
  ONEFOLD_OP_TANH = 95,
  ONEFOLD_OP_ERF = 96,
  ONEFOLD_OP_ERFC = 97,
  ONEFOLD_OP_POW = 98,
  ONEFOLD_OP_ATAN2 = 99
};

/* It is never empty. */
typedef struct OnefoldTensor {
  size_t struct_size;
  void* data; /* Element (0, 0, ...), aligned for the dtype. NULL in `supports`. */
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. They may be negative, and in an input zero. */
  int32_t on_host;        /* It is one number in the host's memory, of any dtype: the value of a fill, or an `eps`. */
} OnefoldTensor;

/* No output overlaps an input or another output. */
typedef struct OnefoldCall {
  size_t struct_size;
  int32_t op;
  const char* name; /* Of the composite, or else of the primitive in lower case: "reduce_sum". */
  int32_t input_count;
  int32_t output_count;
  int32_t attribute_count;
  const OnefoldTensor* const* inputs;  /* A composite's may be NULL: an optional argument that was left out. */
  const OnefoldTensor* const* outputs; /* A composite's may be NULL: a gradient that is not wanted. */
  const int64_t* attributes;
} OnefoldCall;

/* The place of an instruction at a point of the domain is `offset + dot(point, strides)`, in elements of `buffer`. */
enum OnefoldOpcode {
  ONEFOLD_OPCODE_CONSTANT = 1, /* The low bytes of `bits`. */
  ONEFOLD_OPCODE_INDEX = 2,    /* The place itself. It has no buffer. */
  ONEFOLD_OPCODE_LOAD = 3,     /* The element at the place. */
  ONEFOLD_OPCODE_GATHER = 4,   /* The element that lies operand 0 further on than the place. */
  ONEFOLD_OPCODE_COMPUTE = 5,  /* `op`, which is elementwise. */
  ONEFOLD_OPCODE_REDUCE = 6,   /* Operand 0, joined over the reduced axes by `op`, which is a reduction. */
  ONEFOLD_OPCODE_STORE = 7     /* Writes operand 0 to the place. */
};

/* One value at each point of a kernel's domain. */
typedef struct OnefoldInstruction {
  size_t struct_size;
  int32_t opcode;
  int32_t op;
  int32_t dtype;
  int32_t operand_count;
  const int32_t* operands; /* The numbers of earlier instructions. */
  uint64_t bits;
  int32_t buffer;
  int64_t offset;
  const int64_t* strides;
} OnefoldInstruction;

/* Fused work over one domain, in any order of loops. Two buffers may be the same memory if a load and a store have the
 * same offset and strides: read each element before storing to it. */
typedef struct OnefoldKernel {
  size_t struct_size;
  int32_t rank;
  int32_t instruction_count;
  int32_t buffer_count;
  const int64_t* extents;
  const int64_t* reduced; /* For each axis, 1 if the reductions run over it. */
  const OnefoldInstruction* const* instructions;
} OnefoldKernel;

/* What a device cannot take. Onefold adapts every call to these, so it is never even asked for more. */
typedef struct OnefoldLimits {
  size_t struct_size;
  uint64_t dtypes;         /* The `ONEFOLD_DTYPE_BIT` of each that it has. */
  int32_t min_rank;        /* 0, or 1 to be handed shape [1] for a 0-D tensor. */
  int32_t max_rank;        /* At least 2, or 0 for no cap. */
  int32_t contiguous_only; /* Row-major without gaps, but for `ONEFOLD_OP_COPY` and kernels. */
  size_t cached_bytes;     /* The most freed memory that Onefold may hold for reuse. */
} OnefoldLimits;

/* Work may be queued, but must take effect in the order of the calls. */
typedef struct OnefoldPlugin {
  size_t struct_size;
  uint32_t version; /* ONEFOLD_PLUGIN_VERSION */
  const char* name; /* Letters, digits and underscores. The devices are "name", "name:1" and so on. */
  int32_t device_count;

  /* `limits` comes set to none, with a cache of 256 MiB. `*device` is handed to the other functions. A device stays
   * open as long as the process. */
  OnefoldReason (*open)(int32_t index, OnefoldLimits* limits, void** device);
  /* Aligned to 64 bytes, or NULL if memory has run out. The host never reads through the address, but adds to it. */
  void* (*allocate)(void* device, size_t bytes);
  /* Queued work may still be using the block. */
  void (*free)(void* device, void* block);
  /* Each returns once the host's side is done with. */
  OnefoldReason (*upload)(void* device, void* to, const void* from, size_t bytes);
  OnefoldReason (*download)(void* device, void* to, const void* from, size_t bytes);
  /* Waits for all work, and reports the first error that it met. */
  OnefoldReason (*synchronize)(void* device);
  /* Whether `run` takes this call. The same question must always get the same answer. */
  OnefoldReason (*supports)(void* device, const OnefoldCall* call);

  /* All that follows may be NULL. */
  OnefoldReason (*run)(void* device, const OnefoldCall* call);
  /* The composites to be asked about, such as "rms_norm" or "rms_norm_backward", and then NULL. */
  const char* const* composites;

  /* A compiler gives all four. What it declines is offered in smaller kernels, and at last as primitives. It may be
   * asked to compile a kernel that it accepted less some stores, and less what only they used. */
  OnefoldReason (*supports_kernel)(void* device, const OnefoldKernel* kernel);
  OnefoldReason (*compile_kernel)(void* device, const OnefoldKernel* kernel, void** compiled);
  OnefoldReason (*launch_kernel)(void* device, void* compiled, void* const* buffers);
  /* Launches of it may still be queued. */
  void (*release_kernel)(void* device, void* compiled);
} OnefoldPlugin;

typedef struct OnefoldHost {
  size_t struct_size;
  uint32_t version; /* The newest that it takes. */
  /* For a plug-in that cannot allocate a temporary of its own. From within `supports`, `run` or a compiler's function,
   * it empties Onefold's cache for that device, and so calls `free` before it returns. */
  void (*release_cached)(void);
} OnefoldHost;

/* The one function that a plug-in exports. The result must last as long as the library. */
__attribute__((visibility("default"))) const OnefoldPlugin* onefold_plugin(const OnefoldHost* host);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
