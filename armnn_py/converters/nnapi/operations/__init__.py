"""The converters of NNAPI's operations, by family. Importing a family's module declares them."""

from armnn_py.declaring import import_families

import_families(__name__)
