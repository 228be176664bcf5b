"""The options that come with tandemrl, as their files in `conf/` describe them."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parents[1]
# A wheel carries `conf/` inside the package; a checkout has it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

# An option's class, and a hash of the user's code that defines it.
TARGET, CODE = "_target_", "_code_"
ROLES = ("active", "passive")
# Each learner can have an option of its own from these groups.
PARTS = ("network", "optimizer")
GROUPS = ("env", *PARTS, *ROLES)
# Every section that can name one of those groups' options.
SECTIONS = (*GROUPS, *(f"{role}.{part}" for role in ROLES for part in PARTS))


@cache
def built_in(section: str) -> dict[str, dict[str, Any]]:
    """By name, the unresolved values of each option that has a class. Both roles have all algorithms."""
    group = section.rpartition(".")[2]
    options = dict(built_in("passive")) if group == "active" else {}
    for path in sorted((CONF / group).glob("*.yaml")):
        values = yaml.load(path.read_bytes(), yaml.CSafeLoader)
        values = values.get(group, values)
        if values.get(TARGET):
            options[values["name"]] = values
    return options


def with_targets(values: dict[str, Any]) -> dict[str, Any]:
    """A job's values with the classes of our options, which a run's folder knows only by name."""
    for key in SECTIONS:
        section = select(values, key)
        if "name" in section and TARGET not in section:
            rest = {name: section.pop(name) for name in list(section) if name != "name"}
            section |= {TARGET: built_in(key)[section["name"]][TARGET]} | rest
    return values


def without_targets(values: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `with_targets`. Both change `values` in place."""
    for key in SECTIONS:
        section = select(values, key)
        ours = built_in(key).get(str(section.get("name")))
        if ours and section.get(TARGET) == ours[TARGET]:
            del section[TARGET]
    return values


def select(values: dict[str, Any], key: str) -> dict[str, Any]:
    """The section at a dotted key itself, or an empty one if there is none."""
    for part in filter(None, key.split(".")):
        found = values.get(part)
        values = found if isinstance(found, dict) else {}
    return values
