"""How extents are named and bounded, what the header says of them, and which of them a run refuses."""

import itertools
import json
import re

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.cli import main
from armnn_py.export import export
from armnn_py.export.intervals import largest
from armnn_py.graph.symbols import Scope, maximum, minimum, substituted
from tests.support.dynamic_models import function
from tests.support.exporting import bounded_jobs, mismatches, printed, run_exported
from tests.support.graphs import info, one_layer
from tests.support.needs import program
from tests.support.open_layers import PICTURES, floats
from tests.support.processes import call

ADD = layers.ElementwiseBinary(layers.BinaryOperation.ADD)
RELU = layers.Activation(layers.ActivationFunction.RELU)


def rectifying(*shape):
    return function([info(shape)], lambda add, x: add(RELU, x))


def statuses(folder, *calls):
    """Of both functions, for extents that they refuse. Every other pointer is null, so nothing else is touched."""
    listed = (f"(size_t[]){{{', '.join(f'{each}u' for each in extents)}}}" for extents in calls)
    line = 'printf("%d %d\\n", net_run({0}, NULL, NULL, NULL), net_output_shapes({0}, NULL));'
    found = list(map(int, printed(folder, "(void)arena;" + "".join(map(line.format, listed)))))
    assert found[::2] == found[1::2]
    return found[::2]


def test_the_header_gives_ranges_formulas_and_largest_sizes(tmp_path):
    network = one_layer(layers.Convolution2d(stride=(2, 1)), info((None, "h", "w", 8)), floats(5, 3, 2, 8))
    exported = export(network, tmp_path, bounds={"w": 30, "h": 20})
    assert (exported.extents, exported.conditions) == ({"w": range(2, 31), "h": range(3, 21)}, ())
    text = exported.header.read_text()
    assert '/* extents[0]: "w", axis 2 of inputs[0] */\n#define NET_EXTENT_0_MIN 2\n#define NET_EXTENT_0_MAX 30' in text
    assert "shape [1, h, w, 8]" in text
    assert "shape [1, ((h + 1) // 2) - 1, w - 1, 5]" in text
    assert f"NET_OUTPUT_0_MAX_BYTES {9 * 29 * 5 * 4}\n" in text
    assert f"NET_ARENA_SIZE {exported.arena_size}\n" in text
    assert statuses(tmp_path, (31, 20), (30, 21), (1, 9), (9, 2), (0, 0), (2**63 + 5, 9), (9, 2**64 - 1)) == [-2] * 7
    readelf = program("readelf", "binutils")
    shown = re.findall(r"GLOBAL +\w+ +\d+ (\w+)", call(readelf, "-sW", exported.object_file))
    assert sorted(shown) == ["net_arena_size", "net_output_shapes", "net_run"]
    assert not {".data", ".bss"} & set(re.findall(r"\] (\.\S+)", call(readelf, "-SW", exported.object_file)))


def test_a_refusal_of_the_arena_still_comes_before_any_write(tmp_path):
    export(rectifying("n"), tmp_path, bounds={"n": 9})
    body = 'size_t n = 3; printf("%d %d", net_run(&n, NULL, NULL, NULL), net_run(&n, NULL, NULL, arena + 1));'
    assert printed(tmp_path, body) == ["-1", "-1"]


def test_relations_that_the_layers_need_are_listed_and_checked(tmp_path):
    def compute(add, a, b, c):
        return add(layers.Reshape(), add(ADD, add(layers.Concat(0), a, b), c), [-1, 4])

    network = function([info((name,)) for name in ("past", "new", "total")], compute)
    calls = [(21, 11, 32), (0, 4, 4), (5, 3, 8), (20, 0, 20)]
    jobs = bounded_jobs("sum", network, ["past", "new", "total"], calls, lambda *extents: list(zip(extents)))
    assert mismatches(jobs, run_exported(tmp_path / "served", jobs)) == []
    exported = export(network, tmp_path, bounds=jobs[0].bounds)
    assert "total equals new + past" in exported.conditions
    assert all(f" *   {words}\n" in exported.header.read_text() for words in exported.conditions)
    assert statuses(tmp_path, (4, 4, 12), (4, 3, 7), (24, 4, 28)) == [-3, -3, -2]


def test_an_extent_that_must_be_a_multiple_says_so(tmp_path):
    network = one_layer(layers.SpaceToDepth(4), info((1, "h", "w", 2)))
    exported = export(network, tmp_path, bounds={"h": 32, "w": 32})
    assert exported.conditions == ("h is a multiple of 4", "w is a multiple of 4")
    assert statuses(tmp_path, (6, 8), (8, 31)) == [-3, -3]
    jobs = bounded_jobs("blocks", network, "hw", [(32, 32), (4, 28), (12, 8)], lambda h, w: [(1, h, w, 2)])
    assert mismatches(jobs, run_exported(tmp_path / "served", jobs)) == []
    with pytest.raises(ann.GraphError, match="with 'h' = 30, 'w' = 32"):
        export(network, tmp_path, bounds={"h": 30, "w": 32})


def test_an_extent_that_would_change_the_rank_is_refused(tmp_path):
    exported = export(one_layer(layers.Squeeze(), info((1, "n", 3))), tmp_path, bounds={"n": 9})
    assert exported.conditions == ("n differs from 1",)
    assert statuses(tmp_path, (1,)) == [-3]


@pytest.mark.parametrize("name", PICTURES)
def test_equal_bounds_do_not_tie_extents_together(name, tmp_path):
    network = PICTURES[name]()
    exported = export(network, tmp_path, bounds={f"{network.inputs[0].name}:{axis}": 64 for axis in (1, 2)})
    assert exported.conditions == ()
    assert all(served.start <= 3 for served in exported.extents.values())


def test_shapes_and_positions_come_out_as_tensors(tmp_path):
    def compute(add, x):
        shape = add(layers.ShapeOf(), x)
        return shape, add(layers.Range(), np.int32(0), add(layers.Gather(0), shape, np.int32(1)), np.int32(2)), x

    network = function([info((2, "n"))], compute)
    jobs = bounded_jobs("shape", network, "n", [(0,), (1,), (7,), (50,)], lambda n: [(2, n)])
    assert mismatches(jobs, run_exported(tmp_path, jobs)) == []


def test_state_of_a_fixed_shape_goes_with_extents(tmp_path):
    network = ann.INetwork()
    summed = network.add(layers.Reduce(layers.ReduceOperation.SUM), network.add_input(info(("n", 1))), [0])
    total = network.add(ADD, summed, network.add_state(np.float32([100]), "total"))
    network.update_state("total", total)
    network.add_output(total)
    export(network, tmp_path, bounds={"n": 3})
    body = """
    float x[] = {1, 2, 3}, y, state;
    for (size_t n = 1; n <= 3; n++) {
        net_run(&n, (const void *[]){x, n > 1 ? &state : NULL}, (void *[]){&y, &state}, arena);
        printf("%g\\n", y);
    }"""
    assert printed(tmp_path, body) == ["101", "104", "110"]


def test_an_axis_is_bounded_whatever_the_model_calls_it_or_says_of_it(tmp_path):
    text = export(rectifying("n", "n", 5), tmp_path, bounds={"a:2": 9, "n": 4, "a:0": 6}).header.read_text()
    assert text.count("shape [extents[2], n, extents[0]]") == 2


@pytest.mark.parametrize("name", ["*/ #error escaped /*", "a\n#error escaped\r", "*\\\n/ ??/", "\u202e\u00e9\0\ud800"])
def test_the_names_of_extents_stay_inert_in_the_header(name, tmp_path):
    def header(name, folder):
        network = one_layer(layers.Gather(0), info((name,)), info((1,), "int32"))
        return export(network, tmp_path / folder, bounds={name: 9}).header

    plain, named = header("n", "plain"), header(name, "named")
    assert re.fullmatch(r"[ -~\n]*", named.read_text())
    gcc = [program("gcc", "gcc"), "-std=c89", "-pedantic", "-Wall", "-Werror", "-E", "-P", "-dD"]
    assert call(*gcc, named).split() == call(*gcc, plain).split()


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({}, r"extents \['n', 'a:2'\] are open"),
        ({"n": 4}, r"extents \['a:2'\] are open"),
        ({"m": 4}, r"no extent called 'm'.*\['batch', 'n', 'a:2'\]"),
        ({"a:3": 4}, "no extent called 'a:3'"),
        *(({"n": bad, "a:2": 4}, "the bound of 'n' is a whole number from 1") for bad in (0, 2**31, 4.0, "4", True)),
        ([4], "must be a dictionary"),
    ],
)
def test_bad_bounds_are_explained(bounds, message, tmp_path):
    with pytest.raises(ann.ArgumentError, match=message):
        export(rectifying("batch", "n", None), tmp_path, bounds=bounds)
    assert list(tmp_path.iterdir()) == []


def test_bounds_are_held_against_the_limits(tmp_path):
    with pytest.raises(ann.LimitError):
        export(rectifying("n", "n"), tmp_path, bounds={"n": 2**30})


def test_an_extent_that_the_layers_fix_is_refused(tmp_path):
    with pytest.raises(ann.UnsupportedError, match="the extent 'n' cannot vary"):
        export(one_layer(layers.Reshape(), info(("n",)), [2, 6]), tmp_path, bounds={"n": 12})


def test_the_command_takes_bounds_and_reports_the_extents(tmp_path, capsys):
    ann.save(one_layer(layers.SpaceToDepth(2), info((1, 8, 8, 3))), tmp_path / "model.armnn")
    name = f"{ann.load(tmp_path / 'model.armnn').inputs[0].name}:2"
    command = ["export", str(tmp_path / "model.armnn"), "-o", str(tmp_path), "--bound"]
    assert main([*command, f"{name}=40", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["extents"] == [{"name": name, "min": 0, "max": 40}]
    assert report["conditions"] == ["extents[0] is a multiple of 2"]
    assert main([*command, f"{name}=40"]) == 0
    assert "from 0 to 40" in capsys.readouterr().out
    assert main([*command, "40"]) == 1
    assert "NAME=NUMBER" in capsys.readouterr().err


def test_the_largest_value_is_found_wherever_it_lies():
    scope = Scope()
    h, w = scope.symbol("h", 9), scope.symbol("w", 9)
    for value in (h % 7 * w, (h - 20) * (5 - w), h // w - minimum(h, 3), maximum(h % 4, w % 5) * (40 - h)):
        everywhere = max(substituted(value, each) for each in itertools.product(range(2, 30), range(1, 18)))
        assert largest(value, {h: range(2, 30), w: range(1, 18)}) == everywhere
    padded = (h + -h % 4) * (w + -w % 4)
    assert 5004 * 9004 <= largest(padded, {h: range(5002), w: range(9002)}) <= 1.02 * 5004 * 9004
    many = [scope.symbol("n", 1) for _ in range(70)]
    assert largest(sum(many), dict.fromkeys(many, range(9))) == 70 * 8
