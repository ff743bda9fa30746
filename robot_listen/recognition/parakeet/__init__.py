"""NVIDIA's Parakeet, a FastConformer with a CTC head, on onnxruntime."""
