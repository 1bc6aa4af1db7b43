"""A program as plain data, and the Python source that runs it."""

from dataclasses import dataclass, field, replace

import numpy as np
from checking import COMPLEXES, INTEGERS, special_values


class Name(str):
    """Among a step's arguments, stands for an input or an earlier result."""

    __repr__ = str.__str__


def data(dtype, shape, kind, seed):
    """Random elements. `kind` is "whole", "fractional", "extreme", or the size of the axis that they index."""
    rng = np.random.default_rng(seed)
    if isinstance(kind, int):
        values = rng.integers(0 if dtype[0] == "u" else -kind, kind, shape)
    elif dtype == "bool":
        values = rng.random(shape) < (0.98 if kind == "extreme" else 0.5)
    elif dtype in COMPLEXES:
        real, imag = data("float64", (2, *shape), "whole" if kind == "whole" else "fractional", seed)
        values = real + 1j * imag
    elif kind == "whole":
        values = rng.integers(0 if dtype[0] == "u" else -4, 5, shape)
    elif dtype not in INTEGERS:
        values = rng.normal(0, 1.5, shape)
        if kind == "extreme" and values.size:
            values.flat[rng.integers(values.size, size=3)] = rng.choice([np.nan, np.inf, -np.inf, -0.0, 300, -7e3], 3)
    elif kind == "extreme":
        values = rng.choice(special_values(dtype), shape)
    else:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.array(values).astype(dtype)


@dataclass(frozen=True)
class Input:
    name: Name
    dtype: str
    shape: tuple
    kind: str | int
    seed: int

    def array(self):
        return data(self.dtype, self.shape, self.kind, self.seed)

    def source(self):
        elements = f"data({self.dtype!r}, {self.shape}, {self.kind!r}, {self.seed})"
        return f"{self.name} = of.asarray({elements}, device=device)"


def names_in(item):
    if isinstance(item, Name):
        return [item]
    return [name for part in item for name in names_in(part)] if isinstance(item, list | tuple) else []


def substituted(item, change):
    """The arguments, with `change(name)` in place of each name."""
    if isinstance(item, Name):
        return change(item)
    return type(item)(substituted(part, change) for part in item) if isinstance(item, list | tuple) else item


def subscript(index):
    def one(item):
        if not isinstance(item, slice):
            return "..." if item is Ellipsis else repr(item)
        return ":".join("" if end is None else str(end) for end in (item.start, item.stop, item.step)).removesuffix(":")

    return f"[{', '.join(map(one, index))}]"


@dataclass(frozen=True)
class Step:
    """A call. With `into`, it writes to that part of `name`, which exists, or with `()` to the tensor itself."""

    name: Name
    operator: str
    args: tuple
    options: dict = field(default_factory=dict)
    into: tuple | None = None

    def reads(self):
        return names_in(self.args) + ([] if self.into is None else [self.name])

    def source(self):
        if self.operator == "getitem":
            return f"{self.name} = {self.args[0]}{subscript(self.args[1])}"
        if self.operator == "setitem":
            return f"{self.name}{subscript(self.into or (...,))} = {self.args[0]}"
        words = [repr(arg) for arg in self.args]
        words += [f"{key}=of.{item}" if key == "dtype" else f"{key}={item!r}" for key, item in self.options.items()]
        if self.into is None:
            return f"{self.name} = of.{self.operator}({', '.join(words)})"
        return f"of.{self.operator}({', '.join(words)}, out={self.name}{subscript(self.into) if self.into else ''})"


@dataclass(frozen=True)
class Program:
    """`views` of the inputs are taken first, so that the function of `steps` gets strided and overlapping arguments.

    With `by`, the results are the outputs and then the gradients of the first output by those arguments. At `order` 2
    they are the gradients of the squared length of the first gradient.
    """

    inputs: tuple
    views: tuple
    steps: tuple
    outputs: tuple
    by: tuple = ()
    order: int = 1

    def arguments(self):
        used = {*self.outputs, *self.by, *(name for step in self.steps for name in step.reads())}
        return [item.name for item in self.inputs + self.views if item.name in used]

    def pruned(self):
        """Without what no result depends on. A write to an argument is a result."""
        outside = {item.name for item in self.inputs + self.views}
        needed = {*self.outputs, *self.by, *(step.name for step in self.steps if step.name in outside)}

        def kept(steps):
            found = []
            for step in reversed(steps):
                if step.name in needed:
                    needed.update(step.reads())
                    found.append(step)
            return tuple(reversed(found))

        steps, views = kept(self.steps), kept(self.views)
        return replace(self, inputs=tuple(x for x in self.inputs if x.name in needed), views=views, steps=steps)

    def function_source(self):
        """Defines `function`."""
        arguments = self.arguments()
        argnums = tuple(arguments.index(name) for name in self.by)
        lines = [f"def {'forward' if self.by else 'function'}({', '.join(arguments)}):"]
        lines += [f"    {step.source()}" for step in self.steps]
        lines += [f"    return {f'{self.outputs[0]}, ' if self.by else ''}{list(self.outputs)}"]
        if self.by and self.order == 2:
            lines += ["def slope(*args):"]
            lines += [f"    gradient, outputs = of.grad(forward, {argnums[0]}, has_aux=True)(*args)"]
            lines += ["    return of.sum(of.square(gradient)), outputs"]
        if self.by:
            differentiated = "slope" if self.order == 2 else "forward"
            lines += ["def function(*args):"]
            lines += [f"    gradients, outputs = of.grad({differentiated}, {argnums}, has_aux=True)(*args)"]
            lines += ["    return [*outputs, *gradients]"]
        return "\n".join(lines)

    def call_source(self, fused):
        """Calls `function`. The inputs end `results`, since they must show its writes and no other change."""
        bases = {step.name: step.args[0] for step in self.views}
        root = lambda name: root(bases[name]) if name in bases else name
        written = {root(step.name): step.name for step in self.steps if step.into is not None}
        # A compiled function refuses an argument that overlaps one that it writes to.
        is_refused = lambda name: fused and written.get(root(name), name) != name
        arguments = [f"of.copy({name})" if is_refused(name) else name for name in self.arguments()]
        call = f"results = function({', '.join(arguments)}) + {[item.name for item in self.inputs]}"
        return "\n".join([*(step.source() for step in self.views), call])

    def result_names(self):
        return [*self.outputs, *(f"the gradient by {name}" for name in self.by), *(item.name for item in self.inputs)]
