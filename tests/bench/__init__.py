"""Benchmarks. Run one with `python -m tests.bench.NAME`, or through the Makefile."""
