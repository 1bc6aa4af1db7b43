"""Random programs, run on every path and compared with NumPy. docs/testing.md has the method and the commands."""
