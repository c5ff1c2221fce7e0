"""Snug's speed beside its peers'. `python3 -m tests.bench.speed --help` lists the parts."""
