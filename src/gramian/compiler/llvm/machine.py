"""The processor that code is written for, and turning LLVM's text into functions for it."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from gramian.compiler.llvm.store import kept


class Machine(NamedTuple):
    """A processor, by LLVM's names for it, the features that it has and those that it lacks."""

    name: str
    features: frozenset[str]
    lacking: frozenset[str] = frozenset()

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512dq" in self.features else 32 if "avx" in self.features else 16

    @property
    def registers(self) -> int:
        return 16 if "sse2" in self.features and self.vector_bytes < 64 else 32


@functools.cache
def host() -> Machine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot ask on every system.
        features = {}
    present = frozenset(name for name in features if features[name])
    # Unasked, a processor's name could claim anything.
    name = llvm.get_host_cpu_name() if features else "generic"
    return Machine(name, present, frozenset(features) - present)


_lock = threading.RLock()
# Code lives as long as its engine, and tapes hold bare addresses, so none is ever dropped.
_compiled: dict[Any, tuple[int, Any]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def address_of(write: Callable[..., str], machine: Machine, *options: Any) -> int:
    """Where the function `routine` of the text write(machine, *options) is, compiled once."""
    key = write, machine, options
    if key not in _compiled:
        with _lock:
            if key not in _compiled:
                _compiled[key] = _compile(write(machine, *options), machine)
    return _compiled[key][0]


def _switches(machine: Machine) -> str:
    """A virtual machine or a kernel may hide features that the processor's name implies."""
    # On Arm, LLVM lists only what it finds.
    unlisted = {"sve", "sme", "dotprod", "i8mm", "bf16"} if "neon" in machine.features else set()
    lacking = sorted((machine.lacking | unlisted) - machine.features)
    return ",".join(
        [*(f"+{on}" for on in sorted(machine.features)), *(f"-{off}" for off in lacking)]
    )


def target_of(machine: Machine, triple: str) -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(
        machine.name, _switches(machine), opt=2, jit=True
    )


def _compile(text: str, machine: Machine) -> tuple[int, Any]:
    try:
        llvm.check_jit_execution()  # An error, where running the code would crash.
    except PermissionError:
        raise PermissionError(
            "This fit compiles code, but the host forbids executable memory, as systemd's "
            "MemoryDenyWriteExecute and SELinux can. Allow it, or fit elsewhere and load the "
            "model here: predictions do not need it."
        ) from None
    triple, context = llvm.get_process_triple(), llvm.create_context()
    target = target_of(machine, triple)
    recipe = repr((llvm.llvm_version_info, triple, machine.name, _switches(machine), text))
    code = kept(recipe, lambda: _machine_code(llvm.parse_assembly(text, context), target))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), target)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address("routine"), (engine, context)


def _machine_code(module: Any, target: Any) -> bytes:
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    # The text is vectorised and unrolled already: the passes only put variables in registers.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(module, passes)
    return bytes(target.emit_object(module))
