"""The arguments and options that more than one command takes."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

from ocostream_connectors.files.settings import Format, Quoting

_Command = TypeVar("_Command", bound=Callable[..., None])


def option(text: str, metavar: str | None = None, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False, **settings)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


ModelSource = Annotated[
    Path, typer.Argument(metavar="CKPT|CONFIG", help="A checkpoint, state folder or config.")
]
LogFormat = Annotated[
    Literal["text", "json"] | None, option("Default: text on a terminal, otherwise json.")
]
ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML config; see `init`.")]
DATA = "CSV, TSV, JSON Lines, Parquet or Arrow; - is standard input."
DataPath = Annotated[str, typer.Argument(metavar="FILE", help=DATA)]
Json = Annotated[bool, flag("--json", "Print one JSON object, alone on standard output.")]
WarmStart = Annotated[
    Path | None, option("Start from a checkpoint's model, if there is no stored state.", "CKPT")
]

Target = Annotated[str | None, option("The column to predict.", "COL")]
Kind = Annotated[
    Literal["logistic", "hinge", "multiclass", "regression", "experts"] | None,
    option("Default: logistic, multiclass or regression, by the target.", None, "--model"),
]

Yes = Annotated[bool, flag("--yes", "Do not ask first.")]


# Options that set the key of the same name under [columns], and under [file].
COLUMNS = {
    "time": Annotated[str | None, option("When each event happened.", "COL")],
    "positive": Annotated[
        str | None, option("The positive class, where it is not obvious.", "VALUE")
    ],
    "ignore": Annotated[list[str] | None, option("A column to leave out. Repeatable.", "COL")],
    "categorical": Annotated[
        list[str] | None,
        option("A column of categories that look like numbers. Repeatable.", "COL"),
    ],
    "numeric": Annotated[
        list[str] | None, option("A column of numbers that arrive as text. Repeatable.", "COL")
    ],
    "missing": Annotated[list[str] | None, option("A value that means none. Repeatable.", "VALUE")],
    "date_format": Annotated[str | None, option("How times are written, as %d/%m/%Y.", "CODES")],
    "text": Annotated[
        list[str] | None, option("A column of free text, learnt word by word. Repeatable.", "COL")
    ],
    "calendar": Annotated[
        list[str] | None, option("A time whose hour, weekday and month count. Repeatable.", "COL")
    ],
    "root": Annotated[str | None, option("Where the event lies in an envelope.", "PATH")],
}
FILE = {
    "format": Annotated[Format | None, option("Default: by the file's extension.")],
    "delimiter": Annotated[str | None, option("What separates cells. Default: detected.", "CHAR")],
    "encoding": Annotated[str | None, option("Such as cp1252 or utf-16. Default: utf-8.", "NAME")],
    "decimal": Annotated[str | None, option("The decimal mark. Default: a point.", "CHAR")],
    "thousands": Annotated[str | None, option("The mark that groups digits, if any.", "CHAR")],
    "skip": Annotated[int | None, option("Lines to skip above the header.", "N", min=0)],
    "quoting": Annotated[
        Quoting | None, option("How a quote is written in a cell. Default: doubled.")
    ],
    "short_rows": Annotated[
        bool | None, flag("--short-rows", "Rows may leave out their last cells.")
    ],
}


def with_reading_options(command: _Command) -> _Command:
    """Give a command the options of `COLUMNS` and `FILE`, which it takes as its `**` argument."""
    signature, keyword = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    *own, _ = signature.parameters.values()
    for name, kind in (COLUMNS | FILE).items():
        own.append(inspect.Parameter(name, keyword, default=None, annotation=kind))
    command.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
    return command


def given(table: Mapping[str, object], options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in table}
