"""Which keys mean something under a choice of options, and what to say about the others."""

import difflib
from collections.abc import Collection
from functools import cache
from typing import Any

from tandemrl.config import code
from tandemrl.config.composer import Composer
from tandemrl.config.options import CODE, PARTS, ROLES, SECTIONS, TARGET, select
from tandemrl.config.schema import flatten, spell
from tandemrl.config.sections import OwnAgentConfig, PassiveConfig

# Worked out by the command, or set by choosing an option.
_NOT_TYPED = ("name", CODE, "dataset_hash", "module_hash")
_SHARED_ONLY = {
    "rescale": "the learners read each other's values. Use agent.rescale.",
    "update_period": "both learners share each batch. Use agent.update_period, or passive.updates.",
}


class Keys:
    """`values` is a composed configuration, and `given` the keys that the command sets in it.

    An option's class is imported only for a key that the files cannot decide.
    """

    def __init__(self, values: dict[str, Any], given: Collection[str]) -> None:
        self._values, self._given = values, given
        known = {key for key in flatten(values) if not key.startswith("suite.")} | {"note", "tags"}
        # Sections that `~` can remove.
        known |= {f"callbacks.{name}" for name in select(values, "callbacks")}
        known |= {f"{role}.{part}" for role in ROLES for part in (*PARTS, "agent")}
        # By section, the option whose class takes its keys.
        self._options = {f"callbacks.{name}": each for name, each in select(values, "callbacks").items()}
        for section in SECTIONS:
            own = select(values, section)
            self._options[section] = own if "name" in own else values[section.rpartition(".")[2]]
            if "name" not in own:
                known |= {f"{section}.{key}" for key in self._options[section]}
        known |= {f"{role}.agent.{key}" for role in ROLES for key in OwnAgentConfig.model_fields}
        self._known = {key for key in known if key.rpartition(".")[2] not in _NOT_TYPED}
        self._idle = cache(self._why_idle)

    def may_have(self, key: str) -> bool:
        """False if no class can make `key` a setting."""
        return self._in_files(key) or self.unscoped(key).rpartition(".")[0] in self._options

    def lists(self, key: str) -> bool:
        """Whether the chosen options' files have `key`, and it has an effect."""
        return self._in_files(key) and not self._idle(key)

    def has_field(self, key: str) -> bool:
        """Whether `key` is a setting of a chosen option's class that its file omits."""
        section, _, leaf = self.unscoped(key).rpartition(".")
        if section not in self._options or self._in_files(key) or not _is_argument(section, leaf):
            return False
        fields = self._fields(section)
        return fields is None or leaf in fields

    def unscoped(self, key: str) -> str:
        """`passive.cql.alpha` is `passive.alpha` where the option is `cql`, and no key elsewhere."""
        scope = f"passive.{self._values['passive']['name']}."
        return f"passive.{key.removeprefix(scope)}" if key.startswith(scope) else key

    def owner(self, key: str) -> str | None:
        """The passive algorithm whose own setting this is, unless the key says so itself."""
        section, _, leaf = key.rpartition(".")
        is_own = section == "passive" and leaf not in PassiveConfig.common
        return self._values["passive"]["name"] if is_own else None

    def declarer(self, key: str) -> type | None:
        """The class that gives the passive algorithm this setting. None where `_target_` is typed."""
        from tandemrl.config import classes

        if self._is_open("passive"):
            return None
        return classes.declarer(self._class("passive"), key.removeprefix("passive."))

    def refusal(self, key: str, text: str, composer: Composer) -> str:
        """Why `key`, typed as in `text`, cannot be set."""
        if reason := self._idle(key):
            return f"{text} would have no effect: {reason}"
        section, _, leaf = ("env.kwargs" if key.startswith("env.kwargs.") else key).rpartition(".")
        group = section.rpartition(".")[2]
        if leaf == "name" and group and composer.options(group):
            return f"{text} is not how an option is chosen. Use {text.replace('.name', '', 1)}."
        if leaf == TARGET and section in SECTIONS:
            return f"{text} chooses the {group}, and so does {section}=. Remove one."
        if group and (options := composer.options_with(group, leaf)):
            alternatives = " or ".join(f"{section}={option}" for option in options)
            return f"{text} does not apply to the {section} chosen. Remove it, or add {alternatives}."
        fields = (self._fields(section) or ()) if section in self._options else ()
        known = {*self._known, *(f"{section}.{name}" for name in fields)} - {key}
        shared = sorted(known, key=lambda each: (each.count("."), each))
        near = [each for each in shared if each.endswith(f".{leaf}")]
        near += [each for each in shared if each.startswith(f"{key}.")]
        near = (
            [each for each in near if section and each.startswith(f"{section}.")]
            or difflib.get_close_matches(key.lower(), [*shared, *composer.loader.list_groups("")], 1, 0.8)
            or near
            or difflib.get_close_matches(key.lower(), shared, 1)
        )
        remedy = f"Did you mean {near[0]}?" if near else "tandemrl --cfg job lists them all."
        return f"{text} is not a setting. {remedy}"

    def _in_files(self, key: str) -> bool:
        section, _, leaf = (key := self.unscoped(key)).rpartition(".")
        if key in self._known or (f"{key}.".startswith("env.kwargs.") and "kwargs" in self._values["env"]):
            return True
        return self._is_open(section) and (leaf == TARGET or _is_argument(section, leaf))

    def _is_open(self, section: str) -> bool:
        """Whether the command names the section's class, which then judges its keys when it is made."""
        if section.startswith("callbacks.") and section.count(".") == 1:
            return f"{section}.{TARGET}" in self._given
        return section in self._options and self._options[section].get(TARGET, "") is None

    def _why_idle(self, key: str) -> str | None:
        """The reason, if `key` exists but would have no effect."""
        section, _, leaf = key.rpartition(".")
        role, _, part = section.rpartition(".")
        roles = (role,) if role in ROLES else ROLES
        if key == "trainer.compile":
            return "torch.compile made runs slower, and is no longer used. Remove it."
        if part == "agent" and role in ROLES and leaf in _SHARED_ONLY:
            return _SHARED_ONLY[leaf]
        depends_on_algorithm = role in ROLES or leaf in ("loss", "double")
        if part == "agent" and key in self._known and depends_on_algorithm:
            if any(self._reads(each, leaf) for each in roles):
                return None
            if role:
                return f"{role}={self._values[role]['name']} does not use it. Remove it."
            return "neither learner's algorithm uses it. Remove it."
        if (part, leaf) == ("network", "width"):
            depths = {"network.depth", *(f"{each}.network.depth" for each in roles)}
            networks = [self._values["network"] | select(self._values, f"{each}.network") for each in roles]
            if all(network.get("depth") == 0 for network in networks) and depths.isdisjoint(self._given):
                return f"network={networks[0]['name']} has no hidden dense layer. Add {section}.depth=1."
        return None

    def _reads(self, role: str, key: str) -> bool:
        from tandemrl.config import classes

        return self._is_open(role) or key in classes.agent_keys(self._class(role))

    def _fields(self, section: str) -> set[str] | None:
        from tandemrl.config import classes

        return None if self._is_open(section) else classes.settings_of(section, self._class(section))

    def _class(self, section: str) -> Any:
        from tandemrl.config import classes

        option = self._options[section]
        if TARGET in option:
            option = option | {CODE: code.fingerprint(section, spell(option[TARGET]))}
        return classes.find(section, option)


def _is_argument(section: str, leaf: str) -> bool:
    """Whether the key would go to the class, and is not one that the command itself reads."""
    return leaf not in (*_NOT_TYPED, TARGET) and not (section in ROLES and leaf in (*PARTS, "agent"))
