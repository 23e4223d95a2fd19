"""PyTorch architectures, their training and their export to ONNX."""
