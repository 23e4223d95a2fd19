"""Running the `tuples` model, which holds no site: its ONNX files are given the geometry as inputs."""
