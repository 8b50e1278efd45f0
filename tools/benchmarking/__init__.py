"""The parts of benchmark.py: a module for each runtime, and the rules that they are all measured by."""
