"""What `benchmark.speed` measures."""
