"""`index.html`, which needs no other file."""

import base64
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from tandemrl.analysis.findings import Findings
from tandemrl.analysis.groups import Suite
from tandemrl.analysis.tables import MARKS, TEXT
from tandemrl.config.schema import spell


class Picture(NamedTuple):
    name: str
    caption: str
    png: bytes


def page(
    title: str, findings: Findings, table: pd.DataFrame, seeds: pd.DataFrame, pictures: Sequence[Picture]
) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=title,
        sections=findings.sections,
        header=list(table),
        rows=table.to_numpy().tolist(),
        seeds=seeds,
        marks=MARKS,
        text=TEXT,
        pictures=pictures,
        settings={suite.name: _settings(suite) for suite in findings.suites},
        commands=dict.fromkeys(command for _, run in findings.runs for command in run.commands),
        runs=findings.runs,
    )


def _settings(suite: Suite) -> dict[str, list[Any]]:
    """Each key's values, those that vary first."""
    examples = [group.example.settings for group in suite.groups]
    keys = dict.fromkeys(key for each in examples for key in each)
    values = {key: list(dict.fromkeys(spell(each.get(key)) for each in examples)) for key in keys}
    return dict(sorted(values.items(), key=lambda item: len(item[1]) == 1))
