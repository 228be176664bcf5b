"""Overrides as people type them."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from tandemrl.config import hydra_keys
from tandemrl.config.composer import Composer
from tandemrl.config.options import SECTIONS, TARGET
from tandemrl.config.schema import removable, spell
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
# The user's text, in which nothing is interpolated either.
TEXTS = ("note", "tags")
# The value of `~key`.
REMOVED: Any = object()
_EMPTY: dict[str, Any] = {"experiment": None, "callbacks": [], "tags": [], "env.wrappers": []}
_OWN_OPTION = re.compile(r"(?:\w+@)?((?:active|passive)\.(network|optimizer))")


class Axis(NamedTuple):
    """A key and its values: one, or those to sweep over. With a `group`, they are options of it."""

    key: str
    values: list[Any]
    group: str | None = None

    def text(self, most: int = 8) -> str:
        """As it is typed, for messages."""
        if self.values == [REMOVED]:
            return f"~{self.key}"
        values = ",".join(map(spell, self.values[:most]))
        return f"{self.key}={values},..." if len(self.values) > most else f"{self.key}={values}"

    def choice(self, option: str | list[str] | None) -> str:
        """The override that makes Hydra choose `option`."""
        if option is None:
            return f"~{self.key}"
        text = f"[{','.join(option)}]" if isinstance(option, list) else option
        return f"{self.key if self.key == self.group else f'+{self.group}@{self.key}'}={text}"


def parse(texts: Sequence[str], composer: Composer) -> tuple[dict[str, Axis], list[str]]:
    """The axes by key, where the last one typed wins, and the overrides of Hydra's own settings."""
    axes, hydra = {}, []
    for text in map(str.strip, texts):
        key, equals, value = text.partition("=")
        key = key.lstrip("+~").strip()
        key = _ALIASES.get(key, key)
        removes = text.startswith("~")
        if text.isalpha() and len(texts) > 1 and text == texts[0] and "=" not in texts[1]:
            raise ConfigError(f"{text} is not a command. {suggestion(text, COMMANDS)}")
        if not key or not (removes or value or (equals and key in TEXTS)):
            raise ConfigError(
                f"{text} is not of the form KEY=VALUE, with no space around the '='. See tandemrl --help."
            )
        if key.startswith(("hydra.", "hydra/")):
            hydra_keys.check_typed(text)
            hydra.append(text.replace("launcher=joblib", "launcher=local"))  # Its earlier name.
            continue
        if removes:
            axis = _removal(key, text, composer)
        elif key in (*_PATHS, *TEXTS):
            axis = Axis(key, _as_they_stand(key, value))
        else:
            axis = _axis(key, value, composer)
        axes[axis.key] = axis
    for section in [key.removesuffix(f".{TARGET}") for key in axes if key.endswith(f".{TARGET}")]:
        if section not in axes and section in SECTIONS:
            axes[section] = _axis(section, "custom", composer)
    return axes, hydra


def _removal(key: str, text: str, composer: Composer) -> Axis:
    if "=" in text:
        raise ConfigError(f"{text} names a value, but a key is removed whatever its value. Write ~{key}.")
    if key in _EMPTY:
        return Axis(key, [_EMPTY[key]], key if composer.options(key) else None)
    if not removable(key):
        raise ConfigError(f"{text} removes what every run needs. Give {key} another value instead.")
    return Axis(key, [REMOVED])


def _as_they_stand(key: str, text: str) -> list[Any]:
    if key == "tags":
        listed = _unquoted(text).removeprefix("[").removesuffix("]")
        tags = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", listed)
        return [[] if text == "null" else [_unquoted(tag.strip()) for tag in tags if tag.strip()]]
    if (inner := _unquoted(text)) != text:
        return [inner]
    several = key == "passive.dataset" and not Path(text).expanduser().exists()
    return [None if each == "null" else each for each in (text.split(",") if several else [text])]


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r"""(['"])((?:(?!\1,).)+)\1""", text, re.S)
    return quoted[2] if quoted else text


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
        values = [
            [_option(each, key, composer.options(group)) for each in as_list(names)] for names in values
        ]
    elif group:
        values = [
            None if value is None and key == "experiment" else _option(value, key, composer.options(group))
            for value in values
        ]
    return Axis(key, values, group)


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _option(value: Any, key: str, options: list[str]) -> str:
    if key == "env" and (game := spell(value).lower()) not in options and game in atari_games():
        raise ConfigError(f"env={value} is a game, not a suite. Use env=atari env.game={game}.")
    return value if value in options else canonical_name(spell(value).removesuffix(".yaml"), options, key=key)
