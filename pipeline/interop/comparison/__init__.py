"""`aclrun compare`: two workloads, or a workload and an ONNX model, on the same inputs."""
