"""All that is known about older formats. Each function takes what was read from disk and returns it in
today's form; only the holder of a folder's lock ever writes the result back.

Format 2 added settings. Format 3 made the reading of a Gymnasium environment's observations a setting,
changed some defaults, and has each checkpoint name its job.
"""

import copy
import re
from typing import Any

from tandemrl.errors import CheckpointError
from tandemrl.runs import FORMAT

Values = dict[str, Any]

_ROLES = ("active", "passive")
# What the built-in options did before format 2 had a setting for it.
_ADDED_IN_2: dict[str, Values] = {
    "network": {"dueling": False, "layer_norm": False},
    "optimizer": {"weight_decay": 0.0, "clip_norm": 0.0},
}
_ATARI_ADDED_IN_2 = {"all_actions": False, "terminal_life": True}
_GYM_ADDED_IN_3 = {"observation_layout": "guess", "observation_scale": "bytes"}
_DIVERGED = re.compile(r"The (active|passive) learner diverged: .*? at step (\d+)")


def check_format(version: int, path: str) -> None:
    if version not in range(1, FORMAT + 1):
        raise CheckpointError(
            f"{path} has format version {version}, but this tandemrl reads up to {FORMAT}. Upgrade tandemrl."
        )


def settings(values: Any, record: Values | None = None) -> Any:
    """The values of a `config.yaml` of any format. `record` is the run's `run.json`, where there is one.

    Only absent settings are filled in, so today's values pass unchanged. So does anything malformed.
    """
    if not isinstance(values, dict) or (record and record["first_format"] >= 3):
        return values
    values = copy.deepcopy(values)
    learners = [_section(values, role) for role in _ROLES]
    for holder in (values, *learners):
        for key, added in _ADDED_IN_2.items():
            section = _section(holder, key)
            if "name" in section and "_target_" not in section:
                _fill(section, added)
    for learner in learners:
        if _is_ours(learner, "bcq"):
            _fill(learner, {"separate_imitation": False})
    env = _section(values, "env")
    if _is_ours(env, "atari"):
        _fill(env, _ATARI_ADDED_IN_2)
    if _is_ours(env, "gym") or "_target_" in env:
        _fill(env, _GYM_ADDED_IN_3)
    if record and "env_code" in record:
        _fill(env, {"module_hash": record["env_code"]})
    _section(values, "trainer").pop("compile", None)
    return values


def former_defaults(settings: Values, record: Values) -> Values:
    """Those of a stored job's dotted `settings` that were the default when it began, and no longer are.

    Each comes with the value to type, which for `epsilon.start` refers to another key.
    """
    if record["first_format"] >= 3:
        return {}
    defaults: Values = {f"{role}.separate_imitation": False for role in _ROLES}
    if "env.observation_layout" in settings:
        defaults |= {f"env.{key}": value for key, value in _GYM_ADDED_IN_3.items()}
        defaults |= {
            "env.reward_clip": 1.0,
            "epsilon.end": 0.01,
            "epsilon.start": settings["epsilon.end"],
            "epsilon.decay_steps": 0,
        }
    found = {key: value for key, value in defaults.items() if settings.get(key) == value}
    return found | ({"epsilon.start": "${epsilon.end}"} if "epsilon.start" in found else {})


def provenance(record: Values) -> Values:
    """`run.json`. `first_format` stays that of the version which made the folder."""
    return {"first_format": record["format"]} | record | {"format": FORMAT}


def status(values: Values) -> Values:
    """`status.json`. Before format 3, either learner's divergence ended a job, and only the note told."""
    if "diverged" not in values and (found := _DIVERGED.match(str(values.get("note")))):
        return values | {"diverged": {found[1]: int(found[2])}}
    return values


def may_lack_job(record: Values) -> bool:
    """Whether the folder with this `run.json` is old enough to hold a checkpoint that names no job."""
    return record["first_format"] < 3


def agent_state(state: Values, version: int) -> Values:
    """The contents of a checkpoint's file for the active or the passive agent."""
    if version < 2:
        state = {"priorities": None, "memory": None} | state
    if version < 3:
        _fill(
            state["learner"]["record"], {"exploded_step": None, "diverged_step": None, "largest_reward": 0.0}
        )
        # Only learners with the user's code counted their updates, or had a torch optimizer.
        _fill(state["learner"]["tensors"], {"updates": 0, "optimizer": None})
        if state.get("at_fork"):
            _fill(state["at_fork"], {"updates": 0, "optimizer": None})
        collector = state["collector"] or {}
        if "troupe" in collector:
            for env in collector["troupe"]["sessions"]:
                _fill(env, {"checksum": None})
        elif "actions" in collector:
            _fill(collector, {"checksum": None, "breaks": {}})
    return state


def _section(holder: Values, key: str) -> Values:
    section = holder.get(key)
    return section if isinstance(section, dict) else {}


def _is_ours(section: Values, name: str) -> bool:
    return section.get("name") == name and "_target_" not in section


def _fill(section: Values, defaults: Values) -> None:
    for key, value in defaults.items():
        section.setdefault(key, value)
