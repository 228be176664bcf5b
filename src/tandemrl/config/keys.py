"""Which keys mean something under a choice of options, and what to say about the others."""

import difflib
from collections.abc import Collection
from typing import Any

from tandemrl.config.composer import Composer
from tandemrl.config.schema import flatten
from tandemrl.config.sections import AGENT_KEYS, TARGET, OwnAgentConfig, PassiveConfig

_ROLES = ("active", "passive")


class Keys:
    """`values` is a composed configuration, and `given` the keys that the command sets in it."""

    def __init__(self, values: dict[str, Any], given: Collection[str]) -> None:
        self._values = values
        known = {key for key in flatten(values) if not key.startswith("suite.")}
        # Keys that exist but would have no effect, each with the reason.
        self._idle: dict[str, str] = {}
        for role in _ROLES:
            for section in ("network", "optimizer"):
                own = values[role].get(section, {})
                known |= {f"{role}.{section}.{key}" for key in (own if "name" in own else values[section])}
            known |= {f"{role}.agent.{key}" for key in self._reads(role)}
            for key in values["agent"].keys() - self._reads(role):
                self._idle[f"{role}.agent.{key}"] = (
                    f"{role}={values[role]['name']} does not use it. Remove it."
                )
            self._idle[f"{role}.agent.rescale"] = "the learners read each other's values. Use agent.rescale."
            self._idle[f"{role}.agent.update_period"] = (
                "both learners share each batch. Use agent.update_period, or passive.updates."
            )
        for key in {"loss", "double"} - {*self._reads("active"), *self._reads("passive")}:
            self._idle[f"agent.{key}"] = "neither learner's algorithm uses it. Remove it."
        for prefix, roles in (("", _ROLES), *((f"{role}.", (role,)) for role in _ROLES)):
            depths = {"network.depth", *(f"{role}.network.depth" for role in roles)}
            networks = [self._network(role) for role in roles]
            if all(network.get("depth") == 0 for network in networks) and not depths & set(given):
                self._idle[f"{prefix}network.width"] = (
                    f"network={networks[0]['name']} has no hidden dense layer. Add {prefix}network.depth=1."
                )
        self._known = {key for key in known - self._idle.keys() if not key.endswith(".name")}
        # Any key may follow these.
        self._open = [
            f"{key.removesuffix('.name')}."
            for key, value in flatten(values).items()
            if key.endswith(".name") and value == "custom"
        ]
        self._open += [
            f"{role}.{key}"
            for role in _ROLES
            for key in self._open
            if key in ("network.", "optimizer.") and "name" not in values[role].get(key[:-1], {})
        ]

    def __contains__(self, key: str) -> bool:
        section, _, leaf = (key := self.unscoped(key)).rpartition(".")
        if f"{section}." in self._open and leaf not in ("name", "network", "optimizer", "agent"):
            return True
        return key in self._known or (f"{key}.".startswith("env.kwargs.") and "kwargs" in self._values["env"])

    def unscoped(self, key: str) -> str:
        """`passive.cql.alpha` is `passive.alpha` where the option is `cql`, and no key elsewhere."""
        scope = f"passive.{self._values['passive']['name']}."
        return f"passive.{key.removeprefix(scope)}" if key.startswith(scope) else key

    def owner(self, key: str) -> str | None:
        """The passive algorithm whose own setting this is, unless the key says so itself."""
        section, _, leaf = key.rpartition(".")
        is_own = section == "passive" and leaf not in PassiveConfig.common and key in self
        return self._values["passive"]["name"] if is_own else None

    def refusal(self, key: str, text: str, composer: Composer) -> str:
        """Why `key`, typed as in `text`, cannot be set."""
        if key in self._idle:
            return f"{text} would have no effect: {self._idle[key]}"
        section, _, leaf = ("env.kwargs" if key.startswith("env.kwargs.") else key).rpartition(".")
        group = section.rpartition(".")[2]
        if leaf == "name" and composer.options(group):
            return f"{text} is not how an option is chosen. Use {text.replace('.name', '', 1)}."
        if group and (options := composer.options_with(group, leaf)):
            alternatives = " or ".join(f"{section}={option}" for option in options)
            return f"{text} does not apply to the {section} chosen. Remove it, or add {alternatives}."
        shared = sorted(self._known, key=lambda known: (known.count("."), known))
        near = [known for known in shared if known.endswith(f".{leaf}")] + [
            known for known in shared if known.startswith(f"{key}.")
        ]
        within = [known for known in near if section and known.startswith(f"{section}.")]
        near = (
            within
            or difflib.get_close_matches(key.lower(), [*shared, *composer.loader.list_groups("")], 1, 0.8)
            or near
        )
        near = near or difflib.get_close_matches(key.lower(), shared, 1)
        remedy = f"Did you mean {near[0]}?" if near else "tandemrl --cfg job lists them all."
        return f"{text} is not a setting. {remedy}"

    def _reads(self, role: str) -> tuple[str, ...]:
        if TARGET in self._values[role]:
            return tuple(OwnAgentConfig.model_fields)
        return AGENT_KEYS.get(self._values[role]["name"], ())

    def _network(self, role: str) -> dict[str, Any]:
        return self._values["network"] | self._values[role].get("network", {})
