"""The settings of a pair that was built in Python, as the command would have stored them.

Our classes go by their options' names. The user's go by `_target_` and a hash of their code, which also
covers any argument that is not a plain value. Two pairs are thus told apart even where the command could not
build them again.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from tandemrl import callbacks, networks, optim
from tandemrl.callbacks import Probe
from tandemrl.config import classes, code
from tandemrl.config.options import CODE, PARTS, TARGET, built_in
from tandemrl.config.schema import Config
from tandemrl.config.sections import AgentConfig, PassiveConfig
from tandemrl.datasets import location
from tandemrl.errors import ConfigError
from tandemrl.runs.describe_env import as_yaml, env_section, is_plain
from tandemrl.runs.fingerprint import fingerprint, import_name
from tandemrl.settings import DaskSettings, PassiveSettings
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.schedule import Schedule

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer

Section = dict[str, Any]

_SCHEDULES = {
    "fork_fixed_policy": {"active_learns": False},
    "fork_fixed_replay": {"active_learns": False, "collects": False},
    "groundhog": {"rewinds": True},
}


def configs(trainer: Trainer, pair: ActivePassivePair) -> dict[str, Config]:
    """A job for each passive learner, by its name."""
    spec = pair.active.spec
    with _naming("the environment"):
        env = env_section(pair.make_env.make)
    with _naming("the active learner"):
        parts, active = _parts(spec), _algorithm("active", spec)
    with _naming("a probe"):
        probes = _probes(trainer)
    agent = {"loss": "mse", "double": True, "update_period": pair.update_period, "rescale": pair.rescales}
    agent |= _agent(spec)
    collector = "dask" if isinstance(pair.collector_settings, DaskSettings) else "embedded"
    shared = {
        "seed": pair.seed,
        "env": env | {"reward_clip": pair.reward_clip},
        **parts,
        "agent": agent,
        "epsilon": pair.epsilon.model_dump(),
        "replay": pair.replay_settings.model_dump(),
        "collector": {"name": collector} | pair.collector_settings.model_dump(),
        "active": active | {key: {} for key in (*PARTS, "agent")},
        "schedule": _schedule(pair.schedule),
        "trainer": trainer.settings.model_dump(),
        "callbacks": probes,
        "logging": {"diagnostics": trainer.diagnostics},
    }
    jobs = {}
    for name, each in pair.passive.items():
        own = each.settings.learner or spec
        own = own.model_copy(update={"network": own.network.resolved(pair.space)})
        with _naming(f"the learner {name}"):
            passive = _algorithm("passive", own) | each.settings.model_dump(
                include=set(PassiveSettings.model_fields)
            )
            passive |= {key: _amendment(section, parts[key]) for key, section in _parts(own).items()}
        read = classes.agent_keys(type(own.algorithm))
        passive["agent"] = {
            key: value for key, value in _agent(own).items() if value != agent[key] and key in read
        }
        if each.settings.dataset:
            passive["dataset_hash"] = location.fingerprint(each.settings.dataset)
        if unset := [key for key, value in passive["agent"].items() if value is None]:
            raise ConfigError(
                f"output_dir cannot record that the learner {name} has no {unset[0]} while the active one "
                "has. Give both one, or leave out output_dir."
            )
        jobs[name] = Config.parse(shared | {"passive": passive})
    return jobs


@contextmanager
def _naming(part: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(
            f"output_dir needs an exact description of {part}, to tell whether a later run is the same, but "
            f"{str(error).rstrip('.')}. Move that code into a module and import it, or leave out output_dir."
        ) from None


def _agent(spec: LearnerSpec) -> Section:
    """The learner's values for the section `agent`."""
    keys = [key for key in AgentConfig.model_fields if key in LearnerSpec.model_fields]
    values = {key: getattr(spec, key) for key in keys}
    return values | {key: getattr(spec.algorithm, key) for key in classes.follows_agent(type(spec.algorithm))}


def _algorithm(role: str, spec: LearnerSpec) -> Section:
    return _model(role, spec.algorithm, skip=classes.follows_agent(type(spec.algorithm)))


def _parts(spec: LearnerSpec) -> dict[str, Section]:
    return {"network": _part("network", spec.network), "optimizer": _part("optimizer", spec.optimizer)}


def _part(group: str, part: Any) -> Section:
    """A network or an optimizer. A torch class stands for itself, with the settings of its adapter."""
    if type(part) not in (networks.TorchNetwork, optim.TorchOptimizer):
        return _model(group, part)
    fields = _changed(part, always=("dueling", "clip_norm"))
    kind, arguments = fields.pop("module" if group == "network" else "kind"), fields.pop("arguments", {})
    ours = classes.take_adapters(group, fields)
    clashing = classes.take_adapters(group, arguments := dict(arguments))
    return _users(group, kind, arguments, hidden=fields | clashing) | ours


def _model(group: str, part: BaseModel, *, skip: Collection[str] = ()) -> Section:
    if name := classes.option_name(group, type(part)):
        fields = _changed(part, always=built_in(group)[name])
        return {"name": name} | {key: value for key, value in fields.items() if key not in skip}
    fields = {key: getattr(part, key) for key in sorted(part.model_fields_set) if key not in skip}
    return _users(group, type(part), fields, hidden=part.__pydantic_private__ or {})


def _changed(part: BaseModel, *, always: Collection[str]) -> Section:
    """The fields in `always`, and any other that is not at its default."""
    fields = type(part).model_fields
    return {key: value for key, value in part if key in always or value != fields[key].default}


def _users(key: str, kind: Any, arguments: Section, *, hidden: Section) -> Section:
    """The section of the user's class. What a YAML file cannot hold goes into the hash, with `hidden`."""
    taken = {"name", *PassiveConfig.common} if key in ("active", "passive") else {"name"}
    plain = {name: value for name, value in arguments.items() if is_plain(value) and name not in taken}
    hidden = hidden | {name: value for name, value in arguments.items() if name not in plain}
    target = import_name(kind)
    digest = code.fingerprint(key, target) if target and not hidden else fingerprint((kind, hidden))
    name = getattr(kind, "__name__", type(kind).__name__)
    named = {"name": "custom", TARGET: target} if target else {"name": name, TARGET: f"__main__.{name}"}
    return named | as_yaml(plain) | ({CODE: digest} if digest else {})


def _amendment(own: Section, shared: Section) -> Section:
    """What a learner has in place of the shared section: some values, or else an option of its own."""
    changes = {key: value for key, value in own.items() if key not in shared or shared[key] != value}
    is_other = (
        changes.keys() & {"name", TARGET, CODE} or shared.keys() - own.keys() or None in changes.values()
    )
    return own if is_other else changes


def _schedule(schedule: Schedule) -> Section:
    values = schedule.model_dump()
    if not schedule.forks:
        return {"name": "tandem"}
    phase = schedule.model_dump(exclude={"fork_iteration", "epsilon"}, exclude_defaults=True)
    return {"name": next((name for name, own in _SCHEDULES.items() if own == phase), "fork")} | values


def _probes(trainer: Trainer) -> dict[str, Section]:
    """Probes add columns. Other callbacks only observe, so they are no part of a job."""
    sections: dict[str, Section] = {}
    for probe in (each for each in trainer.callbacks if isinstance(each, Probe)):
        kind = type(probe)
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
        if name in sections:
            name += f"_{len(sections)}"
        if getattr(callbacks, kind.__name__, None) is kind:
            sections[name] = {TARGET: f"tandemrl.callbacks.{kind.__name__}"} | vars(probe)
        else:
            arguments, hidden = (vars(probe), {}) if isinstance(probe, BaseModel) else ({}, vars(probe))
            sections[name] = _users(f"callbacks.{name}", kind, arguments, hidden=hidden)
            del sections[name]["name"]
    return sections
