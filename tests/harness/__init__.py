"""What the model tests, the random programs and the benchmarks share."""
