"""Hydra's part: config groups, and their composition."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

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
from yaml import YAMLError

from tandemrl.errors import ConfigError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries `conf/` inside the package; a checkout has it at the top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


class UserFiles(FileConfigSource):
    """Hydra misses a `# @package` line that follows the byte order mark which some editors write."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        result = super().load_config(config_path)
        path = Path(self.path, self._normalize_file_name(config_path))
        result.header = self._get_header_dict(path.read_text("utf-8-sig"))
        return result


class Composer:
    """Takes the values of Hydra's flags of the same names."""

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
        search_path = create_config_search_path(str(Path(config_path or CONF).resolve()))
        for extra in (config_path and CONF, config_dir):
            if extra:
                path = f"user://{Path(extra).resolve()}"
                search_path.prepend("command-line", path, anchor=SearchPathQuery(provider="schema"))
        self.loader = ConfigLoaderImpl(search_path)
        self._name = config_name or "config"
        self.options = cache(self.loader.get_group_options)
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        """Slow, and therefore remembered: do not change the result."""
        if (key := tuple(overrides)) not in self._composed:
            try:
                self._composed[key] = self.loader.load_configuration(self._name, list(key), RunMode.RUN)
            except (HydraException, YAMLError, UnicodeError) as error:
                reason = str(error).partition("Config search path")[0].strip() or error.__context__
                raise ConfigError(f"The configuration cannot be put together: {reason}") from None
        return self._composed[key]

    def options_with(self, group: str, key: str) -> list[str]:
        """The options of `group` whose files set `key`."""
        found = []
        for option in self.options(group):
            loaded = self.loader.repository.load_config(f"{group}/{option}")
            values = OmegaConf.to_container(loaded.config) if loaded else None
            if isinstance(values, dict) and key in values.get(group, values):
                found.append(option)
        return found
