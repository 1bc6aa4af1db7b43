"""Dataclasses in the transforms and the optimisers, tree_map, and settings for each parameter."""

import pickle
from collections import namedtuple
from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import onefold as of


def static(default):
    return field(default=default, metadata={"static": True})


@dataclass
class Plain:
    weight: object
    bias: object = None
    activation: object = static(of.square)


@dataclass(frozen=True, slots=True)
class Slotted:
    weight: object
    bias: object = None
    activation: object = static(of.square)


def loss(layer, x):
    return of.sum(layer.activation(layer.weight * x + layer.bias))


def listed(tree):
    return of.tree_map(lambda x: x.tolist(), tree)


def counted(fn):
    traces = []
    return of.compile(lambda *args: traces.append(1) or fn(*args)), traces


@pytest.fixture(params=[Plain, Slotted])
def kind(request):
    return request.param


def test_derivatives_nest_as_a_dataclass_does(kind):
    layer, x = kind(of.asarray([1.0, 2.0]), 1.0), of.asarray([3.0, 4.0])
    for gradient in (of.grad(loss), of.compile(of.grad(loss)), of.grad(of.compile(loss)), of.jacobian(loss)):
        assert listed(gradient(layer, x)) == kind([24, 72], 26)
    assert of.jvp(lambda layer: loss(layer, x), [layer], [kind(None, 2.0)])[1].item() == 52
    assert listed(of.grad(loss)(kind(1.0, 1.0), 3.0)) == kind(24, 8)
    output, pullback = of.vjp(lambda x: kind(x * 2, x * 3), x)
    assert listed((output, pullback(kind(x, None)))) == (kind([6, 8], [9, 12]), ([6, 8],))
    with pytest.raises(ValueError, match=f"expected a .*{kind.__name__}, got tuple"):
        pullback((x, x))


def test_an_integer_field_must_be_static_in_a_gradient():
    with pytest.raises(of.DTypeError, match=r"got 3.*static"):
        of.grad(loss)(Plain(of.ones(2), 3), 1.0)


def test_compile_takes_new_tensors_and_floats_without_a_new_trace(kind):
    compiled, traces = counted(lambda layer: replace(layer, weight=layer.activation(layer.weight) + layer.bias))
    layer = kind(of.asarray(2.0), 0.0)
    for bias in (1.0, 2.0):
        layer = compiled(replace(layer, bias=bias))
    assert (layer.weight.item(), layer.bias, len(traces)) == (27, 2.0, 1)
    assert compiled(replace(layer, activation=of.negative)).weight.item() == -25


def test_vmap_maps_a_dataclass(kind):
    layers, x = kind(of.asarray([1.0, 2.0]), of.asarray([0.0, 1.0])), of.asarray(3.0)
    assert of.vmap(loss, (0, None))(layers, x).tolist() == [9, 49]
    assert of.vmap(loss, (kind(0, None), None))(layers, x).tolist() == [9 + 16, 36 + 49]
    assert listed(of.vmap(lambda x: kind(x, 1))(layers.weight)) == kind([1, 2], [1, 1])
    with pytest.raises(of.DTypeError, match="cannot be mapped"):
        of.vmap(lambda layer, x: x * layer.weight)(kind(np.ones(2)), of.ones(2))


def test_a_dataclass_is_a_carry(kind):
    def step(layer, x):
        return replace(layer, weight=layer.activation(layer.weight) + x, bias=layer.bias + 1), None

    assert listed(of.scan(step, kind(2.0, 0), of.ones(2))[0]) == kind(26, 2)


def test_a_copy_has_every_attribute_and_runs_no_init():
    @dataclass
    class Scaled:
        x: object

        def __post_init__(self):
            assert self.x.item() > 0
            self.double = 2 * self.x

    assert of.compile(lambda scaled: scaled.x + scaled.double)(Scaled(of.asarray(1.0))).item() == 3


def test_a_compiled_function_may_not_set_an_attribute():
    with pytest.raises(RuntimeError, match="must not change .*dataclasses"):
        of.compile(lambda layer: setattr(layer, "bias", layer.weight))(Plain(of.ones(1)))


def test_a_dataclass_without_tensors_stays_the_object_that_it_is():
    config, x = Plain(np.array([4.0]), [1, 2]), of.ones(1)

    def fn(x, given):
        assert given is config
        return of.sum(x * float(np.sqrt(given.weight)[0]) * given.bias[1])

    assert (
        of.compile(fn)(x, config).item()
        == of.vmap(fn, (0, None))(x, config).item()
        == of.grad(fn)(x, config).item()
        == 4
    )
    assert of.vmap(lambda x, given: x * given.bias[1])(x, Plain(None, [1, 2])).item() == 2


def test_a_dataclass_that_leads_back_to_itself_is_a_leaf():
    node = Plain(of.ones(1))
    node.bias = [node, node]
    assert of.tree_map(lambda leaf: leaf is node, node) is True
    assert of.compile(lambda node: node.bias[0].weight * 2)(node).item() == 2
    assert of.grad(lambda node, x: x * x, 1)(node, 3.0).item() == 6


def test_tree_map():
    pair = namedtuple("pair", "a b")
    first = {"a": [1, (2, None)], "b": pair(3, Slotted(4, None, "name"))}
    second = {"b": (30, Slotted(40, 0)), "a": [10, [[20], 0]]}
    want = {"a": [(1, 10), ((2, [20]), None)], "b": pair((3, 30), Slotted((4, 40), None, "name"))}
    got = of.tree_map(lambda *leaves: leaves, first, second)
    assert repr(got) == repr(want)


@pytest.mark.parametrize(("other", "found"), [([1], "a list of 1"), ({"b": 1}, "a dict of .'b'."), (None, "None")])
def test_tree_map_refuses_another_nesting(other, found):
    with pytest.raises(ValueError, match=rf"got {found} where tree\['a'\] is a list of 2"):
        of.tree_map(max, {"a": [1, 2]}, {"a": other})


@pytest.mark.parametrize("transform", [lambda fn: fn, of.compile])
def test_settings_for_each_parameter(kind, transform):
    params = {"z": kind(of.ones(1), of.ones(1)), "a": [of.ones(1), None, of.ones(1)]}
    optimiser = pickle.loads(pickle.dumps(of.optim.AdamW.init(params)))

    @transform
    def step(params, optimiser, lr):
        decays = {"a": 0.0, "z": kind(1.0, 0.0)}
        optimiser.step(params, of.tree_map(of.ones_like, params), lr=lr, weight_decay=decays, eps=0.0)

    step(params, optimiser, {"z": 0.25, "a": [0.5, None, of.asarray(0.125)]})
    rounded = of.tree_map(lambda x: round(x.item(), 5), params)
    assert rounded == {"z": kind(0.5, 0.75), "a": [0.5, None, 0.875]}
    assert of.optim.clip_grad_norm(kind(of.asarray(3.0), of.asarray(4.0)), 10.0).item() == 5


@pytest.mark.parametrize("lr", [{"a": 0.1}, {"a": 0.1, "b": [0.1]}, [0.1, 0.1]])
def test_a_setting_that_nests_otherwise_changes_nothing(lr):
    params = {"a": of.ones(1), "b": of.ones(1)}
    with pytest.raises(ValueError, match="step: params and lr must nest alike"):
        of.optim.SGD.init(params).step(params, params, lr=lr)
    assert listed(params) == {"a": [1], "b": [1]}
