"""The TFLite importer. `@converts("MyOperator")` gives it a converter for a custom operator."""

from armnn_py.converters.tflite.custom import Node, converts
from armnn_py.converters.tflite.importer import convert

__all__ = ["Node", "convert", "converts"]
