"""Table nodes of the TRE, of the loss and of a comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from adagradreg.core.comparison import COLUMNS, Run
from adagradreg.core.geometry import LPS_RAS_SIGNS, Array
from adagradreg.core.record import Record
from adagradreg.core.tre import Tre
from adagradreg.files.table import as_text
from NonrigidAdaGradRegLib.parameters import Parameters, Role

# Not translated: scripts and saved plots find the columns by name.
NAME, BEFORE, AFTER = "Name", "Before (mm)", "After (mm)"
COMPONENTS = ("R (mm)", "A (mm)", "S (mm)")


def fill_tre_table(node: Any, tre: Tre | None) -> None:
    numbers = np.empty((5, 0))
    if tre is not None:
        numbers = np.vstack(
            [tre.before.distances, tre.after.distances, (tre.residuals_lps * LPS_RAS_SIGNS).T]
        )
    names = list(tre.pairs.names) if tre else []
    headers, columns = [NAME, BEFORE, AFTER, *COMPONENTS], [names, *numbers.round(4)]
    if tre is not None and not tre.independent.all():
        headers, columns = [*headers, "Note"], [*columns, tre.notes()]
    fill(node, headers, columns)


def update_tre_table(parameters: Parameters, tre: Tre | None) -> None:
    node = parameters.node(Role.TRE_TABLE)
    if node is None and tre is not None:
        node = parameters.add_node(Role.TRE_TABLE, "vtkMRMLTableNode", _("TRE"))
    if node is not None:
        fill_tre_table(node, tre)


def update_convergence_table(parameters: Parameters, record: Record) -> None:
    rows = [
        (number, loss) for number, level in enumerate(record.history, 1) for loss in level.losses
    ]
    numbers = np.vstack([np.arange(1.0, len(rows) + 1), np.transpose(rows)])
    node = parameters.node(Role.CONVERGENCE_TABLE)
    node = node or parameters.add_node(Role.CONVERGENCE_TABLE, "vtkMRMLTableNode", _("Convergence"))
    fill(node, ("Iteration", "Level", "Loss"), list(numbers))


def add_comparison_table(runs: Sequence[Run]) -> Any:
    numbers = np.transpose([run.figures for run in runs])
    return add_table(
        _("Comparison"), ("method", *COLUMNS), [[run.method for run in runs], *numbers]
    )


def add_table(title: str, names: Sequence[str], columns: Sequence[list[str] | Array]) -> Any:
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass("vtkMRMLTableNode", scene.GenerateUniqueName(title))
    fill(node, names, columns)
    return node


def fill(node: Any, names: Sequence[str], columns: Sequence[list[str] | Array]) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name, values in zip(names, columns, strict=True):
            if isinstance(values, list):
                column = vtk.vtkStringArray()
                for text in values:
                    column.InsertNextValue(as_text(text))
            else:
                column = numpy_support.numpy_to_vtk(np.ascontiguousarray(values), deep=True)
            column.SetName(name)
            node.AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
