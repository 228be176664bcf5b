"""Writing `DIR/report/`."""

import io
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import matplotlib as mpl
import pandas as pd

from tandemrl.analysis import curves, finals, tables
from tandemrl.analysis.drawing import STYLE
from tandemrl.analysis.findings import Findings
from tandemrl.analysis.page import Picture, page
from tandemrl.errors import ConfigError
from tandemrl.utils.files import write_atomically

# The names that the last report wrote. Only those are replaced or removed.
_WRITTEN = ".written"
_FIRST = ("returns", "gap_closed", "relative", "relative_final", "width_by_depth", "human_normalized")


def write_report(
    root: Path, findings: Findings, summary: pd.DataFrame, seeds: pd.DataFrame, *, smooth: int | None
) -> Path:
    """Returns the page's path."""
    table, each_seed, pictures = tables.readable(summary), tables.readable_seeds(seeds), []
    files: dict[str, bytes] = {}
    for picture, pdf in _figures(findings, smooth):
        files |= {f"{picture.name}.png": picture.png, f"{picture.name}.pdf": pdf}
        pictures.append(picture)
    texts = {
        "summary.csv": tables.as_csv(summary),
        "summary.md": tables.as_markdown(table, each_seed, findings.sections),
        "summary.tex": tables.as_latex(table, findings.notes),
        "seeds.csv": tables.as_csv(seeds),
        "index.html": page(root.resolve().name, findings, table, each_seed, pictures),
    }
    if len(each_seed):
        texts["seeds.tex"] = tables.as_latex(each_seed, [tables.MARKS])
    _replace(root / "report", files | {name: text.encode(errors="replace") for name, text in texts.items()})
    return root / "report" / "index.html"


def _figures(findings: Findings, smooth: int | None) -> Iterator[tuple[Picture, bytes]]:
    for suite in findings.suites:
        drawn = {}
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            for name, figure in chain(curves.over_time(suite, smooth=smooth), finals.at_the_end(suite)):
                png, pdf = io.BytesIO(), io.BytesIO()
                figure.savefig(png, format="png", dpi=130, pil_kwargs={"compress_level": 3})
                figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
                stem, caption = name, finals.QUANTITIES.get(name) or curves.quantity(name)
                if len(findings.suites) > 1:
                    stem, caption = f"{suite.name}_{stem}", f"{caption} ({suite.name})"
                drawn[name] = Picture(stem, caption, png.getvalue()), pdf.getvalue()
        yield from (drawn[name] for name in dict.fromkeys([*_FIRST, *drawn]) if name in drawn)


def _replace(folder: Path, files: dict[str, bytes]) -> None:
    folder.mkdir(exist_ok=True)
    record, present = folder / _WRITTEN, {path.name for path in folder.iterdir()}
    ours = set(record.read_text().split()) & present if record.exists() else set()
    if foreign := sorted((files.keys() & present) - ours):
        raise ConfigError(
            f"{folder / foreign[0]} is not from an earlier report. Move it, or its folder, away."
        )
    write_atomically(record, "\n".join(sorted(ours | files.keys())).encode())
    for name, data in files.items():
        write_atomically(folder / name, data, durable=False)
    for name in ours - files.keys():
        (folder / name).unlink()
    write_atomically(record, "\n".join(sorted(files)).encode())
