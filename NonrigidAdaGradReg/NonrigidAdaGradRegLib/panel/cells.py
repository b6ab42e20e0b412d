"""Text in a table widget."""

from typing import Any

import qt


class Cells:
    """Writes to a table widget only what has changed, which keeps dragging a landmark smooth."""

    def __init__(self, table: Any) -> None:
        self._table = table
        self._rows: list[list[str]] = []
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)

    def show(self, rows: list[list[str]]) -> None:
        self._table.setRowCount(len(rows))
        for row, texts in enumerate(rows):
            for column, text in enumerate(texts):
                if row >= len(self._rows):
                    item = qt.QTableWidgetItem(text)
                    item.setTextAlignment(qt.Qt.AlignCenter)
                    self._table.setItem(row, column, item)
                elif text != self._rows[row][column]:
                    self._table.item(row, column).setText(text)
        self._rows = rows
