"""`wandb.Table`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from aiotb.format.media.extras import require
from aiotb.integrations.wandb.media import WBValue

if TYPE_CHECKING:
    import pandas

_DEFAULT_COLUMNS = ("Input", "Output", "Expected")


class Table(WBValue):
    """Rows under named columns. Each `log` stores it as it is then.

    With `log_mode="INCREMENTAL"`, each `log` stores only the rows that were added since the last.
    """

    def __init__(
        self,
        columns: Sequence[Any] | None = None,
        data: Any = None,
        rows: Any = None,
        dataframe: Any = None,
        *,
        log_mode: str | None = "IMMUTABLE",
        **_ignored: Any,
    ) -> None:
        source: Any = next((each for each in (dataframe, data, rows) if each is not None), ())
        if is_dataframe(source):
            columns, source = source.columns, source.itertuples(index=False, name=None)
        self.columns: list[Any] = list(_DEFAULT_COLUMNS if columns is None else columns)
        self.data: list[list[Any]] = []
        self.log_mode = log_mode
        self._rows_logged = 0
        for row in source:
            self.add_data(*row)

    def add_data(self, *data: Any) -> None:
        """Add a row."""
        if len(data) != len(self.columns):
            raise ValueError(f"a row of {len(data)} cells does not fit the columns {self.columns}")
        self.data.append(list(data))

    def add_column(self, name: str, data: Any, optional: bool = False) -> None:
        """Add a column, with a cell for each row."""
        if not self.columns:
            self.data = [[] for _ in data]
        if name in self.columns:
            raise ValueError(f"the table has a column {name!r} already")
        if len(data) != len(self.data):
            raise ValueError(f"the table has {len(self.data)} rows, but {name!r} has {len(data)}")
        self.columns.append(name)
        for row, cell in zip(self.data, data, strict=True):
            row.append(cell)

    def add_computed_columns(self, fn: Callable[[int, dict[Any, Any]], Mapping[str, Any]]) -> None:
        """Add the columns that `fn` gives for each row's number and cells."""
        computed = [
            fn(number, dict(zip(self.columns, row, strict=True))) for number, row in self.iterrows()
        ]
        for name in computed[0] if computed else ():
            self.add_column(name, [cells[name] for cells in computed])

    def get_column(self, name: Any, convert_to: str | None = None) -> Any:
        """A column as a list or, with `convert_to="numpy"`, as an array."""
        position = self.columns.index(name)
        cells = [row[position] for row in self.data]
        return np.array(cells) if convert_to == "numpy" else cells

    def get_dataframe(self) -> "pandas.DataFrame":
        """The table as a DataFrame."""
        frame: pandas.DataFrame = require("pandas", extra="pandas", by="get_dataframe").DataFrame(
            self.data, columns=self.columns
        )
        return frame

    def iterrows(self) -> Iterator[tuple[int, list[Any]]]:
        """Each row, with its number."""
        return enumerate(self.data)


def is_dataframe(value: object) -> bool:
    return hasattr(type(value), "itertuples")


def take_rows(table: Table) -> list[list[Any]]:
    """The rows that logging the table stores now."""
    start = table._rows_logged if table.log_mode == "INCREMENTAL" else 0
    table._rows_logged = len(table.data)
    return table.data[start:]
