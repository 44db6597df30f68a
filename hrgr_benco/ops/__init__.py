"""Tensor operations, each with its plain equations, a fast PyTorch path and Triton kernels."""
