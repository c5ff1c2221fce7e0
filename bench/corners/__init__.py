"""Every function of the library beside PyTorch, NumPy and ONNX Runtime, the slowest first."""
