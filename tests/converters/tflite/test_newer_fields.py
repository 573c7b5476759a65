"""A field that the importer does not know may change the results, so it is never skipped."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import armnn_py as ann
from tests.support.graphs import run_reference
from tests.support.tflite_models import TfliteModel, options


def dense_model(**fields):
    model = TfliteModel()
    operands = [model.input((1, 2)), model.sparse(np.int8([[1, 0], [0, 2]]), 0.5), -1]
    model.graph.outputs = [
        model.apply("FULLY_CONNECTED", operands, (1, 2), options=options("FullyConnected", **fields))
    ]
    return model


def test_a_quant_spec_is_refused_unless_it_is_empty():
    spec = list(flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq"}))
    with pytest.raises(ann.UnsupportedError, match=r"FULLY_CONNECTED:0.*quant_spec"):
        ann.load(bytes(dense_model(quantSpec=spec)))
    assert run_reference(ann.load(bytes(dense_model(quantSpec=[]))), np.float32([[2, 3]]))[0].tolist() == [[1, 3]]


def test_an_unknown_weights_format_is_refused():
    with pytest.raises(ann.UnsupportedError, match="weights format 2"):
        ann.load(bytes(dense_model(weightsFormat=2)))


TABLES = "FullyConnectedOptions Operator OperatorCode Tensor Buffer QuantizationParameters SparsityParameters"


@pytest.mark.parametrize("table", [*TABLES.split(), "DimensionMetadata"])
def test_the_field_after_a_tables_last_is_refused(monkeypatch, table):
    start = getattr(schema, f"{table}Start")

    def start_with_one_more(builder):
        start(builder)
        builder.current_vtable.append(0)
        builder.PrependInt32Slot(len(builder.current_vtable) - 1, 7, 0)

    monkeypatch.setattr(schema, f"{table}Start", start_with_one_more)
    with pytest.raises(ann.UnsupportedError, match="is newer than this reader"):
        ann.load(bytes(dense_model()))
