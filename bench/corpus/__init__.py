"""ONNX files as people have them, each compared with ONNX Runtime."""
