"""The cases in JAX, each under jax.jit."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .cases import ADAM_EPS, BETA1, BETA2, DECAY, EPS, RATE, Array, Call, with_cotangent


def rotary(x: jax.Array, cos: jax.Array, sin: jax.Array) -> jax.Array:
    a, b = jnp.split(x, 2, -1)
    return jnp.concatenate((a * cos - b * sin, a * sin + b * cos), -1)


def adamw(weight: jax.Array, mean: jax.Array, mean_square: jax.Array, gradient: jax.Array, step: jax.Array) -> Any:
    mean = BETA1 * mean + (1 - BETA1) * gradient
    mean_square = BETA2 * mean_square + (1 - BETA2) * gradient * gradient
    update = mean / (1 - BETA1**step) / (jnp.sqrt(mean_square / (1 - BETA2**step)) + ADAM_EPS)
    return weight - RATE * (update + DECAY * weight), mean, mean_square


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "divide": jnp.divide,
    "less": jnp.less,
    "diag": jnp.diag,
    "norm2": lambda x: jnp.linalg.vector_norm(x, axis=-1),
    "norm2.5": lambda x: jnp.linalg.vector_norm(x, axis=-1, ord=2.5),
    "rotary": rotary,
    "rms_norm": lambda x, weight: x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + EPS) * weight,
    "layer_norm": lambda x, weight, bias: jax.nn.standardize(x, -1, epsilon=EPS) * weight + bias,
    "softmax": jax.nn.softmax,
    "swiglu": lambda a, b: jax.nn.silu(a) * b,
    "column_sum": lambda x: x.sum(0),
}


def start(threads: int) -> str:
    """JAX has no setting for threads. It sizes its pool by the CPUs that the process may use."""
    jax.config.update("jax_platforms", "cpu")
    # Every call is awaited, so handing it to another thread would only add to its time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return f"JAX {jax.__version__}"


def _donating_adamw(arrays: list[jax.Array]) -> Call:
    compiled = jax.jit(adamw, donate_argnums=(0, 1, 2))

    def call() -> Any:
        arrays[:3] = state = compiled(*arrays)
        state[0].block_until_ready()
        return state

    return Call(call)


def jit(case: str, inputs: list[Array]) -> Call:
    """The results of one call become ready together, so waiting for the first is enough."""
    arrays = [jnp.array(array) for array in inputs]
    if case == "adamw":
        return _donating_adamw(arrays)
    if not case.endswith("_grad"):
        compiled = jax.jit(FUNCTIONS[case])
        return Call(lambda: compiled(*arrays).block_until_ready())
    gradients = jax.jit(with_cotangent(jax.vjp, FUNCTIONS[case.removesuffix("_grad")]))

    def call() -> Any:
        results = gradients(*arrays)
        results[0].block_until_ready()
        return results

    return Call(call)
