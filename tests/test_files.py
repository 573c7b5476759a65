import gzip
import io
import pickle
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn_py as ann
from armnn_py.files import model_format
from tests.support.needs import DIGITS
from tests.support.tflite_models import TfliteModel


def archive(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name in names:
            zipped.writestr(name, b"content")
    return buffer.getvalue()


def for_the_edge_tpu():
    model = TfliteModel()
    model.operator("edgetpu-custom-op", [model.input([1])], [model.output([1])], b"program")
    return bytes(model)


@pytest.mark.parametrize("name", ["MODEL.TFLITE", "model.onnx", "model.armnn", "model", "modèle (1).bin"])
def test_the_content_decides_not_the_name(tmp_path, name):
    (tmp_path / name).write_bytes(DIGITS.read_bytes())
    assert str(ann.load(tmp_path / name)) == str(ann.load(DIGITS))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_load_like_a_file(kind):
    assert str(ann.load(kind(DIGITS.read_bytes()))) == str(ann.load(str(DIGITS)))


FOREIGN = [
    (b"", "an empty file"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"),
    (b"\n\n\n<!DOCTYPE html>\n<html>", "web page"),
    (b"\xef\xbb\xbf<HTML><body>404", "web page"),
    (b"\x89HDF\r\n\x1a\n" + bytes(64), "Keras"),
    (archive("metadata.json", "config.json", "model.weights.h5"), "Keras"),
    (archive("resnet/data.pkl", "resnet/data/0"), "PyTorch"),
    (archive("scripted/data/0", "scripted/data.pkl"), "PyTorch"),
    (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "PyTorch"),
    (pickle.dumps({"weights": [1]}), "pickle"),
    ((40).to_bytes(8, "little") + b'{"w":{"dtype":"F32"}}', "safetensors"),
    (b"\x08\x01\x12\x80\x01", "SavedModel"),
    (b"\n\x38\n\x05input\x12\x0bPlaceholder*\x0b\n\x05dtype", "frozen TensorFlow graph"),
    (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "web page"),
    (archive("detector.tflite"), "zip archive"),
    (gzip.compress(b"model"), "gzip"),
    (b"\xff\xd8\xff\xe0", "a picture"),
    (for_the_edge_tpu(), "Edge TPU"),
]


@pytest.mark.parametrize(("content", "named"), FOREIGN, ids=[named for _, named in FOREIGN])
def test_a_foreign_file_is_named_for_what_it_is(tmp_path, content, named):
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(ann.Error, match=rf"model\.tflite: this .*{named}"):
        ann.load(tmp_path / "model.tflite")


@pytest.mark.parametrize(("source", "cause"), [("absent", "No such file"), ("a\0b", "not a path"), (7, "not from int")])
def test_a_source_that_cannot_be_read_names_the_cause(source, cause):
    with pytest.raises(ann.Error, match=cause):
        ann.load(source)


def test_a_saved_network_loads_from_a_file_and_from_bytes(tmp_path):
    ann.save(ann.load(DIGITS), tmp_path / "saved.armnn")
    content = ann.serialize(ann.load(DIGITS))
    assert (tmp_path / "saved.armnn").read_bytes() == content
    assert [layer.name for layer in ann.load(content).inputs] == ["image"]
    with pytest.raises(ann.ArgumentError, match="only TFLite models have signatures"):
        ann.load(content, signature="serving_default")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_recognised_as_editors_save_it(encoding):
    assert model_format('\r\n{\r\n  "operands": []}'.encode(encoding)) == "NNAPI"


@given(st.binary(max_size=64))
def test_any_other_bytes_are_an_error(content):
    with pytest.raises(ann.Error):
        ann.load(content)
