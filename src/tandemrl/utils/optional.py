"""Libraries that only some features need."""

from importlib.util import find_spec

from tandemrl.errors import ConfigError

_EXTRAS = {"dask": ("distributed", "cryptography"), "minari": ("minari", "h5py")}


def require(extra: str, *, wanted_by: str) -> None:
    if missing := [module for module in _EXTRAS[extra] if not find_spec(module)]:
        raise ConfigError(
            f"{wanted_by} needs {missing[0]}, which is not installed. In a clone of tandemrl, run: "
            f"pip install '.[{extra}]'"
        )
