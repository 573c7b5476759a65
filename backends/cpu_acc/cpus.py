"""Processors, in LLVM's terms: the one that runs this process, and those that code can be exported for."""

from __future__ import annotations

import ctypes
import re
import sys
from dataclasses import dataclass
from functools import cache

from armnn_py.errors import ArgumentError

AARCH64 = ("aarch64", "arm64")
"""How its triples begin."""

# By architecture, the features that a target may need and the CPUs that have them. LLVM does not say what a name
# implies, and ends the process on some names that it does not know.
_CPUS = {
    "aarch64": {
        "neon": "generic cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73",
        "neon dotprod": "cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-a78ae cortex-x1 neoverse-n1"
        " apple-m1",
        "neon dotprod i8mm": "cortex-a510 cortex-a520 cortex-a710 cortex-a715 cortex-a720 cortex-a725 cortex-x2"
        " cortex-x3 cortex-x4 cortex-x925 neoverse-n2 neoverse-n3 neoverse-v1 neoverse-v2 neoverse-v3 ampere1"
        " apple-m2 apple-m3 apple-m4",
    },
    "x86_64": {
        "": "x86-64 x86-64-v2 nehalem sandybridge ivybridge silvermont goldmont tremont",
        "avx2 fma f16c": "x86-64-v3 x86-64-v4 haswell broadwell skylake skylake-avx512 cascadelake icelake-client"
        " icelake-server tigerlake alderlake raptorlake meteorlake sapphirerapids emeraldrapids graniterapids"
        " znver1 znver2 znver3 znver4 znver5",
    },
}
_FEATURES = {
    architecture: {name: frozenset(features.split()) for features, names in rows.items() for name in names.split()}
    for architecture, rows in _CPUS.items()
}
_USUAL_CPUS = {"aarch64": "generic", "x86_64": "x86-64-v3"}
_TRIPLE = r"(aarch64|x86_64)(?:-unknown|-pc|-none)?-(linux-gnu|linux-musl|linux-android\d*|elf)"

# Where Linux reports the features that LLVM does not look for: an entry of the auxiliary vector, and a bit of it.
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_HWCAPS = {"neon": (_AT_HWCAP, 1), "dotprod": (_AT_HWCAP, 20), "i8mm": (_AT_HWCAP2, 13)}


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: frozenset[str]
    lacks: frozenset[str] = frozenset()
    """Features that its name may imply, but that a hypervisor or a kernel has turned off."""

    @staticmethod
    @cache
    def host() -> Cpu:
        from llvmlite import binding

        triple, name = binding.get_process_triple(), binding.get_host_cpu_name()
        found = dict(binding.get_host_cpu_features())
        if triple.startswith(AARCH64):
            found |= _arm_features(name)
        present = frozenset(feature for feature in found if found[feature])
        return Cpu(triple, name, present, frozenset(found) - present)

    @staticmethod
    def named(triple: str | None, name: str | None) -> Cpu:
        """With neither, the host. Otherwise the one that is missing follows from the other."""
        if triple is None and name in (None, "native"):
            return Cpu.host()
        if triple is None:
            triple = f"{'x86_64' if name in _FEATURES['x86_64'] else 'aarch64'}-linux-gnu"
        if not (match := re.fullmatch(_TRIPLE, str(triple))):
            raise ArgumentError(
                f"there is no target {triple!r}; a target is aarch64 or x86_64, followed by"
                " -linux-gnu, -linux-musl, -linux-android or -none-elf"
            )
        architecture, system = match.groups()
        triple, known = f"{architecture}-unknown-{system.replace('elf', 'none-elf')}", _FEATURES[architecture]
        if name == "native" and (host := Cpu.host()).triple.replace("arm64", "aarch64").startswith(architecture):
            return Cpu(triple, host.name, host.features, host.lacks)
        name = _USUAL_CPUS[architecture] if name is None else name
        if name not in known:
            raise ArgumentError(f"there is no {architecture} CPU called {name!r}; choose from {', '.join(known)}")
        return Cpu(triple, name, known[name])

    @property
    def attributes(self) -> str:
        """The features as LLVM takes them. No kernel is written for SVE, which many phones have but do not enable."""
        switches = [*(f"+{each}" for each in sorted(self.features)), *(f"-{each}" for each in sorted(self.lacks))]
        return ",".join([*switches, "-sve"] if self.triple.startswith(AARCH64) else switches)


def _arm_features(name: str) -> dict[str, bool]:
    if sys.platform not in ("linux", "android"):
        return dict.fromkeys(_FEATURES["aarch64"].get(name, ["neon"]), True)
    getauxval = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
    return {feature: bool(getauxval(entry) >> bit & 1) for feature, (entry, bit) in _HWCAPS.items()}
