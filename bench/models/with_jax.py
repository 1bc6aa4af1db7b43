"""The training step in JAX, under jax.jit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..cases import Call
from .workloads import ADAM_EPS, BETA1, BETA2, RATE, VISCOSITY, Burgers, Workload, burgers

as_numpy = np.asarray


def start(threads: int) -> str:
    """JAX has no setting for threads. It sizes its pool by the CPUs that the process may use."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    # Every call is awaited, so handing it to another thread would only add to its time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return f"JAX {jax.__version__}"


def _network(parameters: list[jax.Array], x: jax.Array, t: jax.Array) -> jax.Array:
    hidden = jnp.stack([x, t], 1)
    for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
        hidden = jnp.tanh(hidden @ weight.T + bias)
    return (hidden @ parameters[-2].T + parameters[-1])[:, 0]


def _loss(parameters: list[jax.Array], problem: Burgers) -> jax.Array:
    def total(x: jax.Array, t: jax.Array) -> Any:
        u = _network(parameters, x, t)
        return u.sum(), u

    def total_slope(x: jax.Array) -> Any:
        (u_x, u_t), u = jax.grad(total, (0, 1), has_aux=True)(x, problem.t)
        return u_x.sum(), (u, u_x, u_t)

    u_xx, (u, u_x, u_t) = jax.grad(total_slope, has_aux=True)(problem.x)
    misfit = _network(parameters, problem.boundary_x, problem.boundary_t) - problem.boundary_u
    return jnp.mean((u_t + u * u_x - VISCOSITY * u_xx) ** 2) + jnp.mean(misfit**2)


def _step(state: Any, problem: Burgers) -> Any:
    parameters, means, squares, count = state
    loss, gradients = jax.value_and_grad(_loss)(parameters, problem)
    count += 1

    def moved(parameter: jax.Array, mean: jax.Array, square: jax.Array) -> jax.Array:
        return parameter - RATE / (1 - BETA1**count) * mean / (jnp.sqrt(square / (1 - BETA2**count)) + ADAM_EPS)

    means = jax.tree.map(lambda mean, g: BETA1 * mean + (1 - BETA1) * g, means, gradients)
    squares = jax.tree.map(lambda square, g: BETA2 * square + (1 - BETA2) * g * g, squares, gradients)
    return loss, (jax.tree.map(moved, parameters, means, squares), means, squares, count)


def train(workload: Workload) -> Call:
    problem = burgers(workload.dtype, jnp.array)
    means, squares = (jax.tree.map(jnp.zeros_like, problem.parameters) for _ in range(2))
    state = (problem.parameters, means, squares, jnp.zeros((), workload.dtype))
    points = problem._replace(parameters=[])
    step = jax.jit(_step, donate_argnums=0)

    def call() -> Any:
        nonlocal state
        loss, state = step(state, points)
        return loss.block_until_ready()

    return Call(call)
