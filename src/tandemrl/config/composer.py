"""Hydra's part: config groups, and their composition."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tandemrl.config.options import CONF, GROUPS
from tandemrl.errors import ConfigError


class UserFiles(FileConfigSource):
    """The user's YAML files. Faults name the file, and `# @package` may follow other comments."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def is_config(self, config_path: str) -> bool:
        """The user's option replaces ours of the same name. Only `--config-path` replaces `config.yaml`."""
        name = self._normalize_file_name(config_path)
        is_our_root = "/" not in name and (CONF / name).exists()
        return super().is_config(config_path) and (self.provider == "config-path" or not is_our_root)

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        config = read_file(path, OmegaConf.create)
        text = path.read_text("utf-8-sig")
        header = takewhile(lambda line: line.lstrip()[:1] in ("", "#") or line == "---", text.splitlines())
        lines = (re.match(r"\s*#\s*@package\s+(\S+)", line) for line in header)
        package = next((line[1] for line in lines if line), None)
        if package is None and config_path.rpartition("/")[0] == "experiment":
            raise ConfigError(f"{path} lacks its first line. Add `# @package _global_`.")
        return ConfigResult(
            config=config, path=self.full_path(), provider=self.provider, header={"package": package}
        )


def read_file(path: Path, parse: Callable[[str], Any] = yaml.safe_load) -> Any:
    """The file's settings. A run's are plain YAML, in which `1e3` and `${` are text; Hydra's are not."""
    try:
        values = parse(path.read_text("utf-8-sig"))
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again, with the encoding UTF-8.") from None
    except AssertionError:  # OmegaConf's answer to a file that holds one number.
        values = []
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "in ").split())
        raise ConfigError(f"{path} is not valid YAML ({reason}). Correct it.") from None
    if not isinstance(values, Mapping | None):
        raise ConfigError(f"{path} holds no settings. Write them as `key: value`.")
    return values


class Composer:
    """Takes the values of Hydra's flags of the same names.

    Attributes:
        job_file: The primary file, if it holds one whole job, as a run's `config.yaml` does.
    """

    def __init__(
        self, *, config_dir: str | None = None, config_path: str | None = None, config_name: str | None = None
    ) -> None:
        self.arguments = {"config_dir": config_dir, "config_path": config_path, "config_name": config_name}
        version.setbase("1.3")
        setup_globals()
        SourcesRegistry.instance().register(UserFiles)
        JobRuntime().set("name", "tandemrl")
        for flag, folder in (("--config-dir", config_dir), ("--config-path", config_path)):
            if folder is not None and not Path(folder).is_dir():
                raise ConfigError(f"{flag} {folder} is not a folder. Check the path.")
        self.primary = _primary(config_dir, config_path, config_name)
        self.job_file = self.primary if _is_whole_job(self.primary) else None
        self.name = "config" if self.job_file else config_name or "config"
        in_config_dir = self.primary.parent not in (CONF, config_path and Path(config_path))
        if in_config_dir and self.primary.name == "config.yaml" and not self.job_file:
            raise ConfigError(
                f"{self.primary} is hidden by tandemrl's own config.yaml. Rename it, or use --config-path."
            )
        search_path = create_config_search_path(str(CONF))
        for folder in filter(None, (config_path, config_dir)):
            provider = "config-path" if folder == config_path and not self.job_file else "config-dir"
            path = f"user://{Path(folder).resolve()}"
            search_path.prepend(provider, path, anchor=SearchPathQuery(provider="main"))
        self.loader = ConfigLoaderImpl(search_path)
        self.options = cache(self.loader.get_group_options)
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """Slow, and therefore remembered: do not change the result."""
        if (key := tuple(overrides)) not in self._composed:
            try:
                config = self.loader.load_configuration(self.name, list(key), RunMode.RUN)
            except KeyError as error:
                raise ConfigError(f"hydra.job.env_copy names {error}, which is not set. Remove it.") from None
            except HydraException as error:
                reason = str(error).partition("Config search path")[0].strip() or error.__context__
                raise ConfigError(f"The configuration cannot be put together: {reason}") from None
            for group in (*GROUPS, "schedule"):
                if group not in config:
                    raise ConfigError(f"{self.primary} has no {group}. Start its defaults with `- config`.")
            self._composed[key] = config
        return self._composed[key]

    def options_with(self, group: str, key: str) -> list[str]:
        """The options of `group` whose files set `key`."""
        return [option for option in self.options(group) if key in self._values(group, option)]

    def _values(self, group: str, option: str) -> dict[Any, Any]:
        if group == "env":  # Its files inherit keys from each other.
            return dict.fromkeys(self.compose([f"env={option}"]).env)
        loaded = self.loader.repository.load_config(f"{group}/{option}")
        values = OmegaConf.to_container(loaded.config) if loaded else None
        return values.get(group, values) if isinstance(values, dict) else {}


def _primary(config_dir: str | None, config_path: str | None, config_name: str | None) -> Path:
    """The file that the flags name. Without a name, `--config-dir` offers only a run's `config.yaml`."""
    name = f"{(config_name or 'config').removesuffix('.yaml')}.yaml"
    folders = [config_path]
    if config_name or (config_dir and Path(config_dir, "run.json").exists()):
        folders.append(config_dir)
    if config_name and "/" in config_name:
        folders.append(".")
    for path in (Path(folder, name) for folder in (*folders, CONF) if folder):
        if path.is_file():
            return path
    raise ConfigError(
        f"--config-name {config_name}: there is no {name} in {' or '.join(filter(None, folders)) or CONF}. "
        "Name its folder with --config-dir."
    )


def _is_whole_job(path: Path) -> bool:
    if path.parent == CONF:
        return False
    config = read_file(path)
    if not config:
        raise ConfigError(f"{path} is empty. Restore it, or start it with `defaults: [config]`.")
    return "defaults" not in config and all(key in config for key in GROUPS)
