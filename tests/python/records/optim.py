"""These write to their arguments, which no record describes. test_optim.py and test_adaptive_optim.py test them."""

NOT_OPERATORS = {
    f"optim.{name}" for name in ("adadelta", "adam", "adamw", "amsgrad", "clip_grad_norm", "rmsprop", "sgd")
}
