"""What the kernel and graph methods stand on: kernels, similarity graphs and their eigenvectors."""
