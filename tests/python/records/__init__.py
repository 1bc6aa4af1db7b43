"""One record for each public operator. test_operators.py and test_gradients.py run every check on each."""

from . import creation, elementwise, movement, neural, reductions

RECORDS = {
    record.name: record for family in (creation, elementwise, movement, neural, reductions) for record in family.RECORDS
}
