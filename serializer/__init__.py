"""Arm NN's .armnn format, in both directions.

`schema` describes the tables; `container` turns them into `nodes`, which are Arm
NN's layers; `reading` and `writing` map those to and from ours; `extension` holds what they cannot say;
`checksum` guards the whole file.
"""

from armnn_py.serializer.api import ExtensionWarning, deserialize, looks_like_armnn, save, serialize

__all__ = ["ExtensionWarning", "deserialize", "looks_like_armnn", "save", "serialize"]
