"""`tfdata-course selftest`."""

from typing import Annotated

import typer

from tfdata_course.cli.errors import plain_errors


def selftest(
    chapters: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
) -> None:
    """Check every reference answer and starter here, and report the timed ones' margins."""
    from tfdata_course.api.selftest import selftest

    with plain_errors():
        result = selftest(chapters or ())
    typer.echo(result)
    raise typer.Exit(0 if result.ok else 1)
