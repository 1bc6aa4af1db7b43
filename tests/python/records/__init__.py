"""One record for each public operator. test_operators*.py and test_gradients.py run every check on each."""

from . import creation, elementwise, movement, neural, ordering, random, reductions

FAMILIES = (creation, elementwise, movement, neural, ordering, random, reductions)
RECORDS = {record.name: record for family in FAMILIES for record in family.RECORDS}
