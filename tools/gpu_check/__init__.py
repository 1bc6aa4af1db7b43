"""What tools/gpu-check runs. It needs only Python's standard library, and starts in the root of a checkout."""
