"""The real models that `cargo xtask zoo` compares with ONNX Runtime."""
