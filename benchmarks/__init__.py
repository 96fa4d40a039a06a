"""Benchmarks that judge cachemeter against the simulated provider, through the real SDKs."""
