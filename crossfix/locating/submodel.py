"""Running one ONNX file of a bundle."""

from collections.abc import Container

import numpy as np

from crossfix.shared.columns import even_slices, rank_in_run
from crossfix.shared.reports import Joined

#: The most fixes in a run. Each run has a fixed cost for every node of its graph. Larger ones save little more, and
#: take more memory.
FIXES_PER_RUN = 640
_MEASUREMENTS = ("channel", "polarization", "rssi_dbm", "azimuth_deg", "elevation_deg", "range_m")


def encoder_inputs(joined: Joined, elements: int, names: Container[str] | None = None) -> dict[str, np.ndarray]:
    """Lay out one anchor's rows as an encoder takes them: all inputs, or those that are named.

    They are iq (fix, row, element, 2), and channel, polarization, rssi_dbm, azimuth_deg, elevation_deg, range_m and
    valid (fix, row), padded with zeros and NaN where not measured. All are float32 but the second and third (int64).
    """
    row = rank_in_run(joined.fix)
    shape = (len(joined), int(row.max(initial=0)) + 1)
    reports = joined.reports

    def padded(column: np.ndarray) -> np.ndarray:
        dtype = np.int64 if column.dtype.kind == "i" else np.float32
        if len(column) == shape[0] * shape[1]:
            return column.astype(dtype).reshape(*shape, *column.shape[1:])
        table = np.zeros((*shape, *column.shape[1:]), dtype)
        table[joined.fix, row] = column
        return table

    iq = np.ascontiguousarray(reports.iq[:, :elements]).view(np.float32).reshape(len(reports), elements, 2)
    columns = {name: getattr(reports, name) for name in _MEASUREMENTS} | {"iq": iq, "valid": np.ones(len(row), bool)}
    return {name: padded(column) for name, column in columns.items() if names is None or name in names}


class Submodel:
    """One ONNX file."""

    def __init__(self, model: bytes, fixes_per_run: int | None = None) -> None:
        import onnxruntime  # It is slow to load, and most engines do without it.

        self._run = fixes_per_run or FIXES_PER_RUN
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It would plan memory anew for each size of batch, and take twice as much.
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.inputs = {node.name: node.shape for node in self._session.get_inputs()}
        self.outputs = [node.name for node in self._session.get_outputs()]

    def __call__(
        self, inputs: dict[str, np.ndarray], tables: dict[str, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """Run on one or more fixes, with `tables` that hold for all. Inputs that the file does not name are ignored."""
        names = self.inputs.keys() & inputs.keys()
        runs = [
            self._session.run(self.outputs, {name: inputs[name][fixes] for name in names} | (tables or {}))
            for fixes in even_slices(len(next(iter(inputs.values()))), self._run)
        ]
        outputs = runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
        return dict(zip(self.outputs, outputs, strict=True))
