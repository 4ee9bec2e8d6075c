"""The back ends that read a matrix, the greedy engine, and the reference oracle."""
