"""Operators and whole models on a GPU, beside PyTorch eager and Inductor. tools/gpu-check runs it."""
