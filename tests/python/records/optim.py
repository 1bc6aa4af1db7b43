"""These write to their arguments, which no record describes. test_optim.py tests them."""

NOT_OPERATORS = {"optim.adam", "optim.adamw", "optim.clip_grad_norm", "optim.sgd"}
