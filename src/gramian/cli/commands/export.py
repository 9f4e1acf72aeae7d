"""`gramian export`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from gramian.cli.run import Run
from gramian.cli.sources import private_contents
from gramian.data.words import listed
from gramian.files.atomic import ONNX
from gramian.files.models import load
from gramian.files.onnx import export_onnx
from gramian.reports.answer import Answer, Listing
from gramian.runtime.memory import format_size


def export(run: Run, model_file: Path, out: Path) -> Answer:
    written = run.output(out, ONNX)
    export_onnx(load(model_file), written)
    import onnx

    def types(values: Iterable[onnx.ValueInfoProto]) -> dict[str, str]:
        name = onnx.TensorProto.DataType.Name
        return {value.name: name(value.type.tensor_type.elem_type).lower() for value in values}

    exported, size = onnx.load(written, "protobuf"), written.stat().st_size
    inputs, outputs = types(exported.graph.input), types(exported.graph.output)
    notes = {note.key: json.loads(note.value) for note in exported.metadata_props}
    legend = (
        'A missing value is NaN, or "" among strings. Dates are local seconds since 1970. '
        "Booleans are 1 or 0, also where the table said yes or no."
    ) * ("columns" not in notes)
    facts = {"Outputs": listed(outputs)} | {key.title(): listed(notes[key], 10) for key in notes}
    return Answer(
        "How does the model run without Python?",
        f"Wrote {out} ({format_size(size)}), which ONNX Runtime runs on a CPU.",
        {"inputs": inputs, "outputs": outputs, "bytes": size} | notes,
        facts | {"Holds": private_contents(inputs)},
        [Listing("Inputs", ("Input", "Type"), list(inputs.items()), legend, leads=True)],
    )
