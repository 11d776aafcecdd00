"""Benchmarks: the C programs in load/ and floor/, and their driver in compare/."""
