"""Exports a model at a list of shapes, for `exla serve`.

`exla_export.from_jax` and `exla_export.from_torch` each have one function, `export`.
"""
