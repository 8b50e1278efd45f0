"""The parts of benchmark.py: the models, a module for each runtime, and the sections that compare them."""
