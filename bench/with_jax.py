"""The cases in JAX, each under jax.jit."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .cases import ADAM_EPS, BETA1, BETA2, DECAY, EPS, RATE, Array, Call, viewed, with_cotangent
from .formulas import Namespace, written_in

UNCHECKED = "promise_in_bounds"  # the fastest mode of indexing


def rotary(x: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
    a, b = jnp.split(x, 2, -1)
    return jnp.concatenate((a * cos - b * sin, a * sin + b * cos), -1)


def adamw(weight: jax.Array, mean: jax.Array, mean_square: jax.Array, gradient: jax.Array, step: jax.Array) -> Any:
    mean = BETA1 * mean + (1 - BETA1) * gradient
    mean_square = BETA2 * mean_square + (1 - BETA2) * gradient * gradient
    update = mean / (1 - BETA1**step) / (jnp.sqrt(mean_square / (1 - BETA2**step)) + ADAM_EPS)
    return weight - RATE * (update + DECAY * weight), mean, mean_square


def gather(x: jax.Array, index: jax.Array) -> jax.Array:
    return jnp.take_along_axis(x, index, 1, mode=UNCHECKED)


def scatter_add(x: jax.Array, source: jax.Array, index: jax.Array) -> jax.Array:
    return jax.vmap(lambda row, terms, places: row.at[places].add(terms, mode=UNCHECKED))(x, source, index)


def cross_entropy(logits: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.mean(jax.nn.logsumexp(logits, -1, keepdims=True) - gather(logits, targets[:, None]))


def layer_norm(x: jax.Array, weight: jax.Array, bias: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, -1, epsilon=EPS) * weight + bias


NAMESPACE = Namespace(
    *(jnp.asin, jnp.cos, jax.lax.erf, jnp.exp, jnp.log, jnp.sin, jnp.sqrt, jnp.tanh, jax.nn.sigmoid, jax.nn.softplus),
    gelu=lambda x: x * (jax.lax.erf(x * 0.5**0.5) + 1) * 0.5,  # jax.nn.gelu goes by erfc, which costs more
    sum=lambda x: x.sum(-1, keepdims=True),
    mean=lambda x: x.mean(-1, keepdims=True),
    softmax=jax.nn.softmax,
    log_softmax=jax.nn.log_softmax,
    layer_norm=layer_norm,
)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "divide": jnp.divide,
    "less": jnp.less,
    "diag": jnp.diag,
    "norm2": lambda x: jnp.linalg.vector_norm(x, axis=-1),
    "norm2.5": lambda x: jnp.linalg.vector_norm(x, axis=-1, ord=2.5),
    "rotary": rotary,
    "rms_norm": lambda x, weight: x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + EPS) * weight,
    "layer_norm": layer_norm,
    "softmax": jax.nn.softmax,
    "swiglu": lambda a, b: jax.nn.silu(a) * b,
    "column_sum": lambda x: x.sum(0),
    "add": jnp.add,
    "row_sum": lambda x: x.sum(-1),
    "middle_sum": lambda x: x.sum(1),
    "middle_softmax": lambda x: jax.nn.softmax(x, 1),
    "gather": gather,
    "gather_rows": lambda x, index: x.at[index].get(mode=UNCHECKED),
    "scatter_add": scatter_add,
    "scatter_add_rows": lambda x, source, index: x.at[index].add(source, mode=UNCHECKED),
    "cross_entropy_grad": jax.value_and_grad(cross_entropy),
    **written_in(NAMESPACE),
}


def start(threads: int) -> str:
    """JAX has no setting for threads. It sizes its pool by the CPUs that the process may use."""
    jax.config.update("jax_platforms", "cpu")
    # Every call is awaited, so handing it to another thread would only add to its time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return f"JAX {jax.__version__}"


def to_numpy(x: jax.Array) -> Array:
    return np.asarray(x)


def _donating_adamw(arrays: list[jax.Array]) -> Call:
    compiled = jax.jit(adamw, donate_argnums=(0, 1, 2))

    def call() -> Any:
        arrays[:3] = state = compiled(*arrays)
        state[0].block_until_ready()
        return state

    return Call(call)


def _compute(case: str, *arrays: jax.Array) -> Any:
    """JAX has no strided arrays, so the views are taken under jit, where they fuse with their users."""
    name, arguments = viewed(case, arrays)
    function = FUNCTIONS.get(name) or with_cotangent(jax.vjp, FUNCTIONS[name.removesuffix("_grad")])
    return function(*arguments)


def jit(case: str, inputs: list[Array]) -> Call:
    """The results of one call become ready together, so waiting for the first is enough."""
    jax.config.update("jax_enable_x64", inputs[0].dtype == np.float64)
    arrays = [jnp.array(array) for array in inputs]
    if case == "adamw":
        return _donating_adamw(arrays)
    compiled = jax.jit(lambda *arguments: _compute(case, *arguments))
    if not isinstance(compiled(*arrays), tuple):
        return Call(lambda: compiled(*arrays).block_until_ready())

    def call() -> Any:
        results = compiled(*arrays)
        results[0].block_until_ready()
        return results

    return Call(call)
