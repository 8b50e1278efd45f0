"""Seeded random graphs with awkward shapes and attributes, for `cargo xtask differential`."""
