"""The rule from an observation space to a network's input."""

from typing import Literal

from tandemrl.settings import Positive

Layout = Literal["auto", "channels_first", "channels_last", "flat", "guess"]
Scale = Literal["auto", "bytes"] | Positive
