"""Overrides as people type them."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from tandemrl.config.composer import Composer
from tandemrl.config.schema import spell
from tandemrl.config.sections import TARGET
from tandemrl.errors import ConfigError, suggestion
from tandemrl.utils.games import atari_games, canonical_name

MAX_JOBS = 20_000
COMMANDS = {
    "status": "Each job's state and progress.",
    "report": "Figures, tables and one page, in DIR/report/.",
    "evaluate": "Score the agents of a run's checkpoint, and film them side by side.",
    "export": "Write a run's replay, or all its play if that was recorded, as a Minari dataset.",
}

_ALIASES = {"hydra.run.dir": "output_dir", "hydra.sweep.dir": "output_dir"}
# Taken as they stand: Hydra's grammar stumbles on accents, commas and brackets.
_PATHS = ("output_dir", "schedule.fork_from", "passive.dataset", "collector.address")
_OWN_OPTION = re.compile(r"(?:\w+@)?((?:active|passive)\.(network|optimizer))")


class Axis(NamedTuple):
    """A key and its values: one, or those to sweep over. With a `group`, they are options of it."""

    key: str
    values: list[Any]
    group: str | None = None

    def choice(self, option: str | list[str] | None) -> str:
        """The override that makes Hydra choose `option`."""
        text = f"[{','.join(option)}]" if isinstance(option, list) else spell(option)
        return f"{self.key if self.key == self.group else f'+{self.group}@{self.key}'}={text}"


def parse(texts: Sequence[str], composer: Composer) -> tuple[dict[str, Axis], list[str]]:
    """The axes by key, where the last one typed wins, and the overrides of Hydra's own settings."""
    axes, hydra = {}, []
    for text in map(str.strip, texts):
        key, equals, value = text.partition("=")
        key = key.lstrip("+").strip()
        key = _ALIASES.get(key, key)
        if not equals and key.isalpha() and len(texts) > 1 and text == texts[0] and "=" not in texts[1]:
            raise ConfigError(f"{text} is not a command. {suggestion(text, COMMANDS)}")
        if not equals or key.startswith("~") or not value:
            raise ConfigError(
                f"{text} is not of the form KEY=VALUE, with no space around the '='. See tandemrl --help."
            )
        if key in ("hydra.sweep.subdir", "hydra.job.chdir"):
            raise ConfigError(f"{text} is not supported: jobs name their own folders. Use output_dir.")
        if key.startswith(("hydra.", "hydra/")):
            hydra.append(text)
        elif key in _PATHS:
            quoted = re.fullmatch(r"""(['"])(.+)\1""", value)
            several = key == "passive.dataset" and not (quoted or Path(value).expanduser().exists())
            paths = [quoted[2]] if quoted else value.split(",") if several else [value]
            axes[key] = Axis(key, [None if path == "null" and not quoted else path for path in paths])
        else:
            axis = _axis(key, value, composer)
            axes[axis.key] = axis
    for section in [key.removesuffix(f".{TARGET}") for key in axes if key.endswith(f".{TARGET}")]:
        if section not in axes and "custom" in composer.options(section.rpartition(".")[2]):
            axes[section] = _axis(section, "custom", composer)
    return axes, hydra


def _axis(key: str, text: str, composer: Composer) -> Axis:
    own = _OWN_OPTION.fullmatch(key)
    key, group = (own[1], own[2]) if own else (key, key if composer.options(key) else None)
    try:
        (override,) = OverridesParser.create(composer.loader).parse_overrides([f"{group or key}={text}"])
        values: list[Any] = [override.value()]
        if override.is_sweep_override():
            values = list(islice(override.sweep_iterator(Override._convert_value), MAX_JOBS + 1))
    except (HydraException, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ConfigError(
            f"{key}={text} cannot be read ({reason}). Write a value, a list as in 1,2,3 or range(3), or "
            f"""text in two sets of quotes, as in {key}='"text"'."""
        ) from None
    if not values:
        raise ConfigError(f"{key}={text} holds no value. Give it at least one.")
    if group == "callbacks":  # Several at once, as in [probes,visited].
        lists = (value if isinstance(value, list) else [value] * (value is not None) for value in values)
        values = [[_option(each, key, composer.options(group)) for each in names] for names in lists]
    elif group:
        values = [
            None if value is None and key == "experiment" else _option(value, key, composer.options(group))
            for value in values
        ]
    return Axis(key, values, group)


def _option(value: Any, key: str, options: list[str]) -> str:
    if key == "env" and (game := spell(value).lower()) not in options and game in atari_games():
        raise ConfigError(f"env={value} is a game, not a suite. Use env=atari env.game={game}.")
    return value if value in options else canonical_name(spell(value).removesuffix(".yaml"), options, key=key)
