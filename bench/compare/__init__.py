"""Compares ringcached with its peers. docs/benchmarking.md gives the method."""
