import os

import pytest

from tests.support.processes import python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PRELUDE = """
import os, signal, threading
import numpy as np
import armnn_py as ann
from armnn_py import layers

inside, forked = threading.Event(), threading.Event()

def pause_in_the_other_thread():
    if threading.current_thread() is not threading.main_thread():
        inside.set()
        forked.wait()

def fork_during(work, in_child):
    thread = threading.Thread(target=work)
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        in_child()
        os._exit(0)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_child_runs_a_model_whose_state_another_thread_was_using():
    script = """
class Pausing(ann.LayerProfiler):
    def _record(self, *arguments, **named):
        with self._lock:
            pause_in_the_other_thread()
        super()._record(*arguments, **named)

network = ann.INetwork()
add = layers.ElementwiseBinary(layers.BinaryOperation.ADD)
total = network.add(add, network.add_input(ann.TensorInfo((1,))), network.add_state(np.float32([10]), "total"))
network.update_state("total", total)
network.add_output(total)
model = ann.compile(network, ["CpuRef"], profiler=Pausing())

def call():
    assert model(np.float32([1]))[0] == 11

fork_during(call, call)
"""
    python("-c", PRELUDE + script, timeout=300)


def test_a_fork_waits_for_an_import_that_compiling_a_new_shape_began(tmp_path):
    (tmp_path / "heavy.py").write_text("import __main__\n__main__.pause_in_the_other_thread()\nready = True")
    script = """
from armnn_py.backends import register_backend
from armnn_py.backends.cpu_ref import CpuRef

@register_backend
class Importing(CpuRef):
    id, interface_version = "Importing", ann.backends.INTERFACE_VERSION

    def build(self, subgraph):
        import heavy
        assert heavy.ready
        return super().build(subgraph)

network = ann.INetwork()
network.add_output(network.add(layers.Softmax(), network.add_input(ann.TensorInfo((None,)))))
model = ann.compile(network, ["Importing"])

def call(size):
    assert model(np.zeros(size, np.float32))[0][0] == 1 / size

# The import ends only once the fork has been asked for.
os.register_at_fork(before=forked.set)
fork_during(lambda: call(2), lambda: call(4))
"""
    python("-c", PRELUDE + script, timeout=300, cwd=tmp_path)


def test_a_child_reads_a_cached_property_that_another_thread_was_computing():
    script = """
from armnn_py.forking import cached_property

class Slow:
    @cached_property
    def value(self):
        pause_in_the_other_thread()
        return object()

slow = Slow()

def read():
    assert slow.value is slow.value

fork_during(read, read)
"""
    python("-c", PRELUDE + script, timeout=300)


def test_a_thread_may_fork_while_it_holds_a_lock():
    script = """
from armnn_py.forking import delays_forks, lock

with lock():
    child = delays_forks(os.fork)()
if not child:
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""
    python("-c", PRELUDE + script, timeout=300)
