"""What scripts that were written for PyArmNN 23.08 count on."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

import armnn_py.pyarmnn as ann
from tests.support.graphs import info as our_info
from tests.support.needs import DIGITS


def info(shape, dtype=ann.DataType_Float32, *quantization):
    return ann.TensorInfo(ann.TensorShape(shape), dtype, *quantization)


def optimize(network):
    return ann.Optimize(network, [ann.BackendId("CpuRef")], ann.IRuntime(ann.CreationOptions()).GetDeviceSpec())


def dense(x_info, *tensors):
    network, descriptor = ann.INetwork(), ann.FullyConnectedDescriptor()
    descriptor.m_BiasEnabled = True
    x, layer = network.AddInputLayer(0).GetOutputSlot(0), network.AddFullyConnectedLayer(descriptor, *tensors, "dense")
    x.SetTensorInfo(x_info)
    x.Connect(layer.GetInputSlot(0))
    layer.GetOutputSlot(0).Connect(network.AddOutputLayer(0).GetInputSlot(0))
    return network


def test_a_tensor_without_a_scale_reports_one():
    for each in (ann.TensorInfo(), info((2,)), ann.TensorInfo.from_ours(our_info((2,), "int32"))):
        assert (each.GetQuantizationScale(), each.to_ours().quantization) == (1.0, None)


def test_an_inputs_binding_info_is_that_of_its_tensor():
    parser = ann.ITfLiteParser()
    parser.CreateNetworkFromBinaryFile(DIGITS)
    binding = parser.GetNetworkInputBindingInfo(0, "image")
    ((_, tensor),) = ann.make_input_tensors([binding], [np.zeros(64, np.int8)])
    assert str(tensor.GetInfo()) == str(binding[1])


def test_a_tensor_takes_an_array_of_any_size():
    assert ann.Tensor(info((1, 2)), np.float32([3, 4])).get_memory_area().tolist() == [3, 4]
    assert ann.Tensor(info((2, 3)), np.zeros((1, 1), np.float32)).get_memory_area().size == 6


def test_extents_are_whatever_converts_to_a_number():
    assert list(ann.TensorShape((4, "5", 6.0))) == [4, 5, 6]
    with pytest.raises(TypeError):
        ann.TensorShape((4, "five"))


def test_empty_weights_fail_only_in_optimize():
    network = dense(info((1, 2)), ann.ConstTensor(), ann.ConstTensor())
    with pytest.raises(RuntimeError, match="dense"):
        optimize(network)


def test_a_bias_of_another_scale_is_refused():
    def network(bias_scale):
        weights = ann.ConstTensor(info((1, 1), ann.DataType_QAsymmS8, 0.5), np.int8([2]))
        bias = ann.ConstTensor(info((1,), ann.DataType_Signed32, bias_scale), np.int32([4]))
        return dense(info((1, 1), ann.DataType_QAsymmS8, 0.5), weights, bias)

    assert optimize(network(0.25))[1] == ()
    with pytest.raises(RuntimeError, match=r"'dense': the bias declares scale=0\.5"):
        optimize(network(0.5))


@pytest.mark.parametrize("wrong", ["text", ["text"], ann.BackendOptions(ann.BackendId("CpuAcc"))])
def test_model_options_are_checked_when_they_are_set(wrong):
    with pytest.raises(TypeError, match="m_ModelOptions"):
        ann.OptimizerOptions().m_ModelOptions = wrong


def test_a_profile_that_arm_nn_wrote_is_read():
    def event(microseconds, children=()):
        clock = {"type": "Measurement", "raw": [microseconds], "unit": "us"}
        return {"type": "Event", "Wall clock time_#9": clock, **dict.fromkeys(children, event(1) if children else 0)}

    backends = {
        "CopyMemGeneric_Execute_#42": "Unknown",
        "NeonConvolution2dWorkload_Execute_#43": "CpuAcc",
        "Class_scores_RefSoftmaxWorkload_Execute_#44": "CpuRef",
        "ClPooling2dWorkload_#45": "GpuAcc",
    }
    text = json.dumps(
        {"ArmNN": {"optimize_measurements_#1": {}, "inference_measurements_#40": {"Execute_#41": event(5, backends)}}}
    )
    data = ann.get_profiling_data(SimpleNamespace(as_json=lambda: text))
    assert data.inference_data == {"time_unit": "us", "execution_time": [5]}
    assert {name: each["backend"] for name, each in data.per_workload_execution_data.items()} == backends
