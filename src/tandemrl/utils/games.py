"""Names of games, as people type them."""

import re
from collections.abc import Iterable
from functools import cache

from tandemrl.errors import ConfigError, suggestion

MINATAR = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
# These have no one-player mode: the emulator ends the process when it loads one.
_TWO_PLAYER = {"combat", "joust", "maze_craze", "warlords"}


@cache
def atari_games() -> tuple[str, ...]:
    from ale_py import roms

    return tuple(game for game in roms.get_all_rom_ids() if game not in _TWO_PLAYER)


def canonical_name(typed: str, names: Iterable[str], *, key: str) -> str:
    """The one of `names` that `typed` spells, whatever its case and punctuation."""
    by_letters = {_letters(name): name for name in names}
    if _letters(typed) not in by_letters:
        raise ConfigError(f"{key}={typed} is unknown. {suggestion(typed.lower(), by_letters.values())}")
    return by_letters[_letters(typed)]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
