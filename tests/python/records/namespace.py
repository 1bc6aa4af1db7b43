"""The Array API's questions about dtypes, which test_namespace.py checks."""

NOT_OPERATORS = {"can_cast", "isdtype"}
