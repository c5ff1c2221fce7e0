"""Snug's speed beside its peers'. `python3 -m bench.speed --help` lists the parts."""
