"""The options that say how to read a file. Every command that takes DATA has them."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from rareboost.cli.options import option, pairs

if TYPE_CHECKING:
    import polars as pl

    from rareboost.files.raw import Options
    from rareboost.files.slips import Seen
    from rareboost.files.source import Source
    from rareboost.table.schema import Schema
    from rareboost.trained_model import Model

Kinds = Annotated[
    list[str] | None, option("COL=KIND", "numeric, categorical, date, or text to leave it out.")
]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Each field, annotated with a typer.Option, becomes an option."""

    missing: Annotated[
        list[str] | None, option("[COL=]CODE", "A code that means missing, as -999.")
    ] = None
    sheet: Annotated[str | None, option("NAME", "A workbook's sheet, by name or number.")] = None
    header: Annotated[
        bool | None, option("", "Whether the first row holds names.", "--header/--no-header")
    ] = None
    delimiter: Annotated[str | None, option("CHAR", "A character, tab or space.")] = None
    encoding: Annotated[str | None, option("NAME", "Such as cp1250 or shift_jis.")] = None
    decimal: Annotated[str | None, option(".|,", "The decimal mark, to settle 1,234.")] = None
    day_first: Annotated[
        bool | None, option("", "To settle 01/02/2024.", "--day-first/--month-first")
    ] = None

    def training(
        self,
        path: str,
        target: str | None = None,
        kind: list[str] | None = None,
        drop: list[str] | None = None,
        labelled: bool | None = True,
    ) -> "Source":
        """A file whose columns are typed from their cells."""
        from rareboost.files.source import open_source

        options = self._options(pairs(kind, "--kind", "zip=categorical"))
        return open_source(path, options, target=target, labelled=labelled, drop=drop or ())

    def scoring(
        self,
        path: str,
        model: "Model",
        *,
        labelled: bool | None = False,
        target: str | None = None,
        keep: Sequence[str] | None = (),
        extra: Iterable[str | None] = (),
        every_column: bool = False,
    ) -> "Source":
        """A file whose columns are typed as the model's were. Only those in use are read."""
        from rareboost.files.source import open_source

        return open_source(
            path,
            self._options({}),
            schema=model.schema,
            target=target or model.target.name,
            labelled=labelled,
            needed=[*model.columns, *filter(None, extra)],
            wanted=model.schema.by_name if every_column or not model.schema.named else (),
            keep=keep or (),
            seen=_seen(model),
        )

    def read(self, path: str, schema: "Schema") -> "pl.DataFrame":
        """Every column of a file, typed by a schema that has no model yet."""
        from rareboost.files.source import open_source

        return open_source(path, self._options({}), schema=schema).read().frame

    def _options(self, kinds: dict[str, str]) -> "Options":
        from rareboost.files.raw import Options

        codes: dict[str | None, list[str]] = {}
        for text in self.missing or ():
            column, _, code = text.rpartition("=")
            codes.setdefault(column or None, []).append(code)
        return Options(
            sheet=self.sheet,
            header=self.header,
            delimiter=self.delimiter,
            encoding=self.encoding,
            decimal=self.decimal,
            day_first=self.day_first,
            kinds=kinds,
            missing_values=codes,
        )


def _seen(model: "Model") -> "Seen | None":
    from rareboost.files.slips import Seen
    from rareboost.model.profile import Labels, Numbers

    if (profile := model.training.profile) is None:
        return None
    return Seen(
        {c.feature.column: c.labels for c in profile.columns if isinstance(c, Labels)},
        {c.feature.column: c.cuts for c in profile.columns if isinstance(c, Numbers)},
    )


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's `reading` parameter into the options that fill it."""
    own = dict(inspect.signature(command).parameters)
    if own.pop("reading", None) is None:
        return command
    options = inspect.signature(Reading).parameters

    @wraps(command)
    def spread(**given: Any) -> None:
        reading = Reading(**{name: given.pop(name) for name in options})
        command(reading=reading, **given)

    parameters = [*own.values(), *options.values()]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread
