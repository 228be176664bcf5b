"""Episodes side by side, as an animated picture."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tandemrl.envs import Env
from tandemrl.errors import ConfigError
from tandemrl.utils.files import write_atomically

_FORMATS = {".gif": "GIF", ".webp": "WEBP"}
MOST_STEPS = 1000
# In pixels, and in milliseconds.
_HEIGHT, _CAPTION, _GAP = 240, 26, 6
_STEP, _GRID_STEP, _LAST = 30, 100, 1200


class Reel:
    """One episode's pictures, each with the score so far."""

    def __init__(self) -> None:
        self.frames: list[tuple[Image.Image, float]] = []
        self.is_grid = False

    def add(self, env: Env, observation: np.ndarray, score: float) -> None:
        if (picture := env.picture(observation)) is None:
            raise ConfigError(
                "--video: this environment draws no picture. Give it the render mode rgb_array."
            )
        height, width = picture.shape[:2]
        self.is_grid = height <= 32
        how = Image.Resampling.NEAREST if height < _HEIGHT else Image.Resampling.BOX
        self.frames.append(
            (Image.fromarray(picture).resize((width * _HEIGHT // height, _HEIGHT), how), score)
        )

    def is_full(self) -> bool:
        return len(self.frames) >= MOST_STEPS


def check_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ConfigError(f"--video {path} has no format that we write. End it in {' or '.join(_FORMATS)}.")
    if path.exists():
        raise ConfigError(f"--video {path} exists, and will not be overwritten. Choose another name.")
    if not path.absolute().parent.is_dir():
        raise ConfigError(f"--video {path}: {path.parent} is not a folder. Make it, or choose another.")


def write(path: Path, reels: Mapping[str, Reel]) -> None:
    first, *rest = _composed(reels)
    step = _GRID_STEP if any(reel.is_grid for reel in reels.values()) else _STEP
    options = {"duration": [*[step] * len(rest), _LAST], "loop": 0, "lossless": True}
    first.save(
        data := io.BytesIO(), _FORMATS[path.suffix.lower()], save_all=True, append_images=rest, **options
    )
    write_atomically(path, data.getvalue())


def _composed(reels: Mapping[str, Reel]) -> Iterator[Image.Image]:
    """An episode that has ended stays on its last picture."""
    width = max(reel.frames[0][0].width for reel in reels.values()) + _GAP
    for step in range(max(len(reel.frames) for reel in reels.values())):
        canvas = Image.new("RGB", (width * len(reels) - _GAP, _HEIGHT + _CAPTION), "#303030")
        for place, (name, reel) in enumerate(reels.items()):
            picture, score = reel.frames[min(step, len(reel.frames) - 1)]
            canvas.paste(picture, (place * width, _CAPTION))
            over = ", over" if step >= len(reel.frames) - 1 and not reel.is_full() else ""
            ImageDraw.Draw(canvas).text(
                (place * width + 6, 3), f"{name}: {score:g}{over}", "white", font_size=16
            )
        yield canvas.quantize(64, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
