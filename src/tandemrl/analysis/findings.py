"""All that is found below one folder."""

from dataclasses import dataclass
from pathlib import Path

from tandemrl.analysis.groups import Group, Suite
from tandemrl.analysis.notes import notes_on
from tandemrl.analysis.runs import Run, read_runs
from tandemrl.errors import ConfigError
from tandemrl.utils.grouping import group_by


@dataclass
class Findings:
    """`sections` holds, under headings, the notes on all that a reader of the figures has to know."""

    suites: list[Suite]
    sections: dict[str, list[str]]

    @classmethod
    def read(cls, root: Path) -> "Findings":
        runs, unread = read_runs(root)
        if not runs:
            raise ConfigError("\n".join([f"{root} holds no results that can be read.", *unread[:20]]))
        suites = [Suite(same[0].suite, same) for same in group_by(runs, lambda run: run.suite)]
        return cls(suites, notes_on(suites, unread=unread))

    @property
    def notes(self) -> list[str]:
        return [note for section in self.sections.values() for note in section]

    @property
    def groups(self) -> list[Group]:
        return [group for suite in self.suites for group in suite.groups]

    @property
    def runs(self) -> list[tuple[Group, Run]]:
        """Those that are left out too."""
        return [(group, run) for group in self.groups for run in (*group.runs, *group.left_out)]
