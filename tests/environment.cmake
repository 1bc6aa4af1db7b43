# ctest reads this before it runs any test.
set(ENV{ONEFOLD_VERIFY} 1)  # checks the IR between the compiler's passes
