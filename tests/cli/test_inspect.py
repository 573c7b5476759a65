import shutil
from pathlib import Path

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from tests.support.graphs import info
from tests.support.needs import DIGITS
from tests.support.tflite_models import TfliteModel

pytestmark = pytest.mark.filterwarnings("ignore::armnn_py.serializer.ExtensionWarning")


def test_the_contents_of_the_digit_model(cli):
    report = cli.json("inspect", DIGITS)
    (image,), (scores,) = report["inputs"], report["outputs"]
    assert (image["name"], image["dtype"], image["shape"]) == ("image", "int8", [1, 8, 8, 1])
    assert scores["quantization"] == {"scales": [1 / 256], "zero_points": [-128], "axis": None}
    assert report["operations"] == {"CONV_2D": 2, "FULLY_CONNECTED": 1, "SOFTMAX": 1}
    assert [(each["dtype"], each["quantization"], each["bytes"]) for each in report["weights"]] == [
        ("int8", "per axis", 16 * 9 + 32 * 9 * 16 + 10 * 512),
        ("int32", "per axis", 4 * (16 + 32 + 10)),
    ]
    assert "9.9 KiB of weights" in cli("inspect", DIGITS)


def test_the_placement_is_the_compiled_models(cli):
    steps = [each for each in cli.json("inspect", DIGITS)["layers"] if each["backend"]]
    placement = ann.compile(ann.load(DIGITS)).placement
    assert [(each["name"], each["backend"]) for each in steps] == [(row.name, "CpuAcc") for row in placement]
    assert all(row.name in cli("inspect", DIGITS, "--layers") for row in placement)


def test_the_arena_holds_what_each_step_needs(cli):
    report = cli.json("inspect", DIGITS)
    second_convolution = report["layers"][2]
    assert report["arena_bytes"] >= second_convolution["arena_bytes"] >= 6 * 6 * 16 + 4 * 4 * 32
    assert cli.json("inspect", DIGITS, "-b", "CpuRef")["arena_bytes"] == 0


def test_a_fallback_says_why(cli):
    assert "Npu: unavailable" in cli("inspect", DIGITS, "-b", "Npu,CpuRef").partition("Fallbacks")[2]


def test_pins_and_exclusions_move_layers(cli):
    report = cli.json("inspect", DIGITS, "--pin", "SOFTMAX:3=CpuRef", "--exclude", "CONV*=CpuAcc")
    assert [each["backend"] for each in report["layers"][1:-1]] == ["CpuRef", "CpuRef", "CpuAcc", "CpuRef"]


def test_all_layers_that_no_backend_runs_are_in_one_list(cli):
    network = ann.INetwork()
    x = network.add_input(info((4,)))
    for name in ("first", "second"):
        x = network.add(layers.Softmax(), network.add(layers.StandIn(), x, name=name, output=info((4,))))
    network.add_output(x)
    ann.save(network, "model.armnn")
    report = cli.json("inspect", "model.armnn", status=1)
    assert [(each["name"], list(each["declined"])) for each in report["unsupported"]] == [
        ("first", ["CpuAcc", "CpuRef"]),
        ("second", ["CpuAcc", "CpuRef"]),
    ]
    assert "second" in cli("inspect", "model.armnn", status=1).partition("Unsupported")[2]


def test_all_operators_without_a_converter_are_in_one_list(cli):
    model = TfliteModel()
    middle = model.tensor([1])
    model.operator("Fold", [model.input([1])], [middle])
    model.operator("Unfold", [middle], [model.output([1])])
    Path("custom.tflite").write_bytes(bytes(model))
    assert "Fold, Unfold" in cli.fails("inspect", "custom.tflite")


def test_sparse_weights(cli):
    levels = [ann.DimensionMetadata(2), ann.DimensionMetadata(None, [0, 1, 2], [0, 3])]
    sparsity = ann.Sparsity(traversal_order=(0, 1), block_map=(), dim_metadata=levels)
    network = ann.INetwork()
    weights = network.add_constant(np.float32([1, 2]), info((2, 4)), "weights", sparsity=sparsity)
    network.add_output(network.add(layers.FullyConnected(), network.add_input(info((1, 4))), weights))
    ann.save(network, "model.armnn")
    (sparse,) = cli.json("inspect", "model.armnn")["sparse"]
    assert (sparse["name"], sparse["stored"], sparse["levels"]) == ("weights", 0.25, ["dense", "compressed"])
    assert "25%  dense compressed" in cli("inspect", "model.armnn")


def test_the_model_is_not_overwritten(cli):
    shutil.copy(DIGITS, "model.tflite")
    assert "the model itself" in cli.fails("inspect", "model.tflite", "--html", "./model.tflite")
    assert Path("model.tflite").read_bytes() == DIGITS.read_bytes()


def test_the_branches_of_an_if_are_part_of_the_graph(cli):
    def branch(name):
        child = ann.INetwork()
        child.add_output(child.add(layers.Softmax(), child.add_input(info((4,)), "argument"), name=name))
        return child

    network = ann.INetwork()
    operands = network.add_input(info((), "bool"), "flag"), network.add_input(info((4,)), "x")
    network.add_output(network.add(layers.If(branch("then"), branch("else")), *operands, name="if"), "y")
    ann.save(network, "model.armnn")
    nodes = cli.json("inspect", "model.armnn", "--html", "page.html")["layers"]
    assert {node["name"]: [nodes[each["from"]]["name"] for each in node["inputs"]] for node in nodes[2:]} == {
        "argument": ["x"],
        "then": ["argument"],
        "else": ["argument"],
        "if": ["flag", "x", "then", "else"],
        "y": ["if"],
    }


@pytest.mark.parametrize("level", ["graph", "optimized", "kernels", "schedule", "llvm", "asm"])
def test_a_level_is_the_text_that_python_gives(cli, level):
    assert cli("inspect", DIGITS, "--show", level) == ann.compile(ann.load(DIGITS)).show(level) + "\n"


def test_the_graph_is_shown_even_if_no_backend_can_start(cli):
    assert "Convolution2d" in cli("inspect", DIGITS, "--show", "graph", "-b", "Npu")


def test_a_level_is_known_and_stands_alone(cli):
    assert "kernels" in cli.fails("inspect", DIGITS, "--show", "ptx", status=2)
    assert "--json" in cli.fails("inspect", DIGITS, "--show", "llvm", "--json", status=2)
