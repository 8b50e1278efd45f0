"""The cases that `contrib_cases.py` writes, by family of operators."""
