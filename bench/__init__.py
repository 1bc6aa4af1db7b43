"""Times Onefold against PyTorch eager, Inductor and jax.jit."""
