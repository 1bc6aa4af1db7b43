"""One record for each public operator. test_operators*.py and test_gradients.py run every check on each."""

import importlib
import pkgutil

FAMILIES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
RECORDS = {record.name: record for family in FAMILIES for record in getattr(family, "RECORDS", [])}
# Public functions that no record can describe. Each has tests of its own.
NOT_OPERATORS = {name for family in FAMILIES for name in getattr(family, "NOT_OPERATORS", [])}
