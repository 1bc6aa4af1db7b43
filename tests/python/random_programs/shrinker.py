"""Makes a failing program smaller while it still fails in the same way."""

from dataclasses import replace

import onefold as of

from .program import Input, substituted
from .reference import REFUSALS, Evaluation, evaluate
from .runners import check, script

SHAPED = {"reshape": 1, "broadcast_to": 1, "full": 0}  # which argument is a shape


def without(items, i):
    return items[:i] + items[i + 1 :]


def with_item(items, i, item):
    return (*items[:i], item, *items[i + 1 :])


def values_of(program):
    """What each name holds when it is made."""
    evaluation, made = Evaluation(False), {}
    for item in program.inputs:
        evaluation.add_input(item)
    for step in program.views + program.steps:
        evaluation.add_step(step, evaluation.result_of(step), outside=step in program.views)
        made = evaluation.values | made
    return made


def renamed(program, old, new):
    change = lambda name: new if name == old else name
    steps = lambda steps: tuple(replace(s, args=substituted(s.args, change)) for s in steps if s.name != old)
    outputs, by = substituted(program.outputs, change), tuple(dict.fromkeys(substituted(program.by, change)))
    return replace(program, views=steps(program.views), steps=steps(program.steps), outputs=outputs, by=by)


def fewer_results(program):
    yield replace(program, by=())
    yield replace(program, order=1)
    for i in range(len(program.by)):
        yield replace(program, by=without(program.by, i))
    for i, step in enumerate(program.steps):
        yield replace(program, steps=program.steps[: i + 1], outputs=(step.name,), by=())
    for i in range(len(program.outputs)):
        yield replace(program, outputs=without(program.outputs, i))


def fewer_steps(program):
    values = values_of(program)
    for i, step in enumerate(program.steps):
        if step.into is not None:
            yield replace(program, steps=without(program.steps, i))
    for step in reversed(program.views + program.steps):
        if step.into is not None:
            continue
        for operand in step.reads():
            yield renamed(program, step.name, operand)
        for kind in ("whole", "fractional", "extreme"):
            stand_in = Input(step.name, values[step.name].dtype, values[step.name].shape, kind, 0)
            others = lambda steps, step=step: tuple(other for other in steps if other is not step)
            by = (*program.by, step.name) if program.by and "float" in stand_in.dtype else program.by
            changes = {"views": others(program.views), "steps": others(program.steps), "by": tuple(dict.fromkeys(by))}
            yield replace(program, inputs=(*program.inputs, stand_in), **changes)


def with_shapes(program, change):
    """The program, with `change(shape)` for each shape that it states."""

    def in_input(item):
        kind = item.kind if isinstance(item.kind, str) else min(change((item.kind,)), default=1)
        return replace(item, shape=change(item.shape), kind=kind)

    def in_step(step):
        at = SHAPED.get(step.operator)
        return step if at is None else replace(step, args=with_item(step.args, at, change(step.args[at])))

    views, steps = tuple(map(in_step, program.views)), tuple(map(in_step, program.steps))
    return replace(program, inputs=tuple(map(in_input, program.inputs)), views=views, steps=steps)


def smaller_data(program):
    yield with_shapes(program, lambda shape: tuple(size for size in shape if size != 1))
    for old in sorted({size for item in program.inputs for size in item.shape if size > 1}, reverse=True):
        for new in sorted({1, 2, old // 2, old * 3 // 4, old * 15 // 16, old - 1} - {old}):
            yield with_shapes(program, lambda shape, old=old, new=new: tuple(new if n == old else n for n in shape))
    for i, item in enumerate(program.inputs):
        if isinstance(item.kind, str):
            yield replace(program, inputs=with_item(program.inputs, i, replace(item, kind="whole")))


def shrink(program, failure, library=of):
    """A smaller program, and its failure."""
    while True:
        for candidate in (c.pruned() for make in (fewer_results, fewer_steps, smaller_data) for c in make(program)):
            if candidate == program or not candidate.outputs:
                continue
            try:
                evaluated = evaluate(candidate)
            except REFUSALS:
                continue
            found = check(candidate, *evaluated, [failure.route], library)
            if found and found.kind == failure.kind:
                program, failure = candidate, found
                break
        else:
            return program, failure


def report(program, failure):
    program, failure = shrink(program, failure)
    return f"{script(program, failure.route)}\n# {failure.kind}: {failure.detail}\n"
