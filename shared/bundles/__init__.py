"""Trained models as folders of ONNX files."""
