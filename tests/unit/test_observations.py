"""The rule from an observation space to a network's input."""

from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper
from toy_envs import Cockpit, Fixed

from tandemrl import ConfigError
from tandemrl.envs import GymEnv
from tandemrl.envs.contract import check
from tandemrl.replay import Encoder

WIDEST = np.finfo(float).max
MINIGRID = "minigrid:MiniGrid-Empty-5x5-v0"


def network_input(env):
    return Encoder(env.space, torch.device("cpu"))(torch.from_numpy(env.reset(0))[None])[0].numpy()


def seen(space, observation, **options):
    return network_input(GymEnv(Fixed(space, observation), **options))


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (Discrete(3, start=-1), 0, [0, 1, 0]),
        (Discrete(3), np.array([2.0]), [0, 0, 1]),
        (MultiDiscrete([2, 3], start=[1, 0]), [2, 0], [0, 1, 1, 0, 0]),
        (MultiBinary(3), [1, 0, 1], [1, 0, 1]),
        (Box(-np.inf, np.inf, (2,)), [300, -2], [300, -2]),
        (Box(-WIDEST, WIDEST, (2,), np.float64), [300, -2], [300, -2]),
        (Box(0, 1000, (), np.int64), 300, [300]),
        (Box(0, 255, (2,), np.uint8), [255, 51], [1, 0.2]),
        (Box(0, 9, (2, 2)), [[1, 2], [3, 4]], [1, 2, 3, 4]),
        (
            Tuple([Box(0, 255, (1,)), Dict(a=Discrete(2), b=Box(0, 9))]),
            ([51], {"a": 1, "b": [7]}),
            [0.2, 0, 1, 7],
        ),
    ],
)
def test_vectors(space, observation, expected):
    assert seen(space, observation).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("space", "value", "shape", "stored", "expected"),
    [
        (Box(0, 255, (40, 30, 3), np.uint8), 51, (40, 30, 3), "uint8", 0.2),
        (Box(0, 255, (3, 40, 30), np.int64), 51, (40, 30, 3), "uint8", 0.2),
        (Box(0, 255, (40, 40, 3)), 25.5, (40, 40, 3), "float32", 0.1),
        (Box(0, 1, (40, 30)), 0.5, (40, 30, 1), "float32", 0.5),
        (Box(0, 1, (10, 10, 12), bool), 1, (10, 10, 12), "bool", 1),
        (Box(-2, 1, (12, 8, 8), np.int8), -1, (8, 8, 12), "float32", -0.5),
        (Box(-np.inf, np.inf, (6, 7, 2)), 3, (6, 7, 2), "float32", 3),
        (Box(-WIDEST, WIDEST, (6, 7, 2), np.float64), 3, (6, 7, 2), "float32", 3),
        (MultiBinary([6, 7]), 1, (6, 7, 1), "uint8", 1),
        (Box(0, 255, (4, 20, 20, 3), np.uint8), 51, (20, 20, 12), "uint8", 0.2),
    ],
)
@pytest.mark.parametrize("inside_a_dict", [False, True])
def test_images(space, value, shape, stored, expected, inside_a_dict):
    image = np.full(space.shape, value, space.dtype)
    env = GymEnv(Fixed(Dict(image=space), {"image": image}) if inside_a_dict else Fixed(space, image))
    assert (env.space.frame, env.space.shape, env.space.dtype) == (shape, shape, stored)
    np.testing.assert_allclose(network_input(env), np.full(shape, expected), rtol=1e-6)


@pytest.mark.parametrize(
    "space", [Box(0, 1, (6, 7, 12)), Box(0, 1, (3, 3, 3)), Box(-np.inf, np.inf, (5, 5)), Box(0, 1, (2,) * 5)]
)
def test_ambiguous_axes_are_refused(space):
    with pytest.raises(ConfigError, match=r"ambiguous.*env\.observation_layout"):
        GymEnv(Fixed(space))


@pytest.mark.parametrize(
    ("key", "value"),
    [("layout", "chw"), ("layout", None), *(("scale", each) for each in (0, "1/255", True, np.inf))],
)
def test_an_unknown_layout_or_scale_is_refused(key, value):
    with pytest.raises(ConfigError, match=f"env.observation_{key}={value} "):
        GymEnv(Fixed, **{f"observation_{key}": value})


def test_the_layout_decides_the_axes():
    board = np.zeros((6, 7, 12), np.uint8)
    board[1, 2, 3] = 1
    found = {
        layout: np.argwhere(seen(Box(0, 1, board.shape, np.uint8), board, observation_layout=layout)).tolist()
        for layout in ("channels_last", "channels_first", "flat")
    }
    assert found == {"channels_last": [[1, 2, 3]], "channels_first": [[2, 3, 1]], "flat": [[84 + 24 + 3]]}


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (Box(0, 255, (7, 7, 3), np.uint8), 10),
        (Box(0, 255, (7, 7, 3)), 0.9),
        (Box(0, np.inf, (7, 7, 3)), 200),
        (Box(0, 1, (7, 7, 3)), 200),
        (Box(0, 255, (9,), np.uint8), 3),
    ],
)
def test_a_scale_that_the_values_contradict_is_refused_until_it_is_set(space, value):
    make = partial(Fixed, space, np.full(space.shape, value, space.dtype))
    with pytest.raises(ConfigError, match=rf"ambiguous.*reached {value}.*env\.observation_scale"):
        check(partial(GymEnv, make))
    halved = partial(GymEnv, make, observation_scale=0.5)
    assert check(halved).seed_determines
    assert network_input(halved()).max() == pytest.approx(value / 2)


def test_an_image_keeps_its_bytes_and_other_entries_become_channels():
    space = Dict(
        a=Box(0, 255, (3, 3, 1), np.uint8), b=Box(-9, 9, (2,)), c=Discrete(2), d=Box(0, 4, (3, 4), np.float32)
    )
    a = np.arange(9, dtype=np.uint8).reshape(3, 3, 1) * 25
    env = GymEnv(Fixed(space, {"a": a, "b": [-7.5, 2], "c": 1, "d": np.full((3, 4), 2)}))
    assert env.space.frame_bytes == 9 + 2 * 4 + 2 + 12 * 4
    encoded = network_input(env)
    assert encoded.shape == env.space.shape == (3, 4, 6)
    assert encoded[1, 2].tolist() == pytest.approx([125 / 255, -7.5, 2, 0, 1, 0.5])
    assert encoded[1, 3].tolist() == pytest.approx([0, -7.5, 2, 0, 1, 0.5])  # Beyond the smaller image.
    assert env.space.describe() == (
        "an image of 3 x 4 with 6 channels, from a (3 x 3 x 1) divided by 255, b (2) unscaled, "
        "c (2) one-hot, d (3 x 4 x 1) divided by 4"
    )


def test_a_given_scale_is_the_images_and_leaves_the_vector_beside_them_alone():
    space = Tuple([Box(0, 255, (3, 3), np.uint8), Box(0, 9, (1,))])
    assert seen(space, (np.full((3, 3), 8), [8]), observation_scale=0.25)[0, 0].tolist() == [2, 8]


def test_frames_with_parts_are_encoded_alike_in_any_batch():
    env = GymEnv(Cockpit)
    encode = Encoder(env.space, torch.device("cpu"))
    frames = torch.from_numpy(np.array([env.reset(seed) for seed in range(6)]))
    alone = torch.stack([encode(frame[None])[0] for frame in frames])
    assert torch.equal(encode(frames.view(2, 3, -1)), alone.view(2, 3, 5, 5, 6))
    assert len(alone[..., -1].unique()) == 6


def test_too_many_constant_channels_are_refused():
    with pytest.raises(ConfigError, match="500 numbers beside its image"):
        GymEnv(Fixed(Tuple([Box(0, 255, (84, 84), np.uint8), Discrete(500)])))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((5,), (30,)), ((6, 7), (6, 7, 6)), ((3, 8, 9), (8, 9, 18)), ((8, 9, 3), (8, 9, 18))],
)
def test_stacked_frames_become_channels_oldest_first(shape, expected):
    stack = partial(wrappers.FrameStackObservation, stack_size=6, padding_type="zero")
    encoded = seen(Box(0, 1, shape), np.ones(shape, np.float32), wrappers=[stack])
    newest = expected[-1] // 6
    assert encoded.shape == expected
    assert encoded[..., -newest:].all() and not encoded[..., :-newest].any()


def test_minigrids_mission_is_named_with_the_wrapper_that_drops_it():
    with pytest.raises(ConfigError, match=r"'mission'.*env\.wrappers=\[minigrid\.wrappers\.ImgObsWrapper\]"):
        GymEnv(MINIGRID)
    with pytest.raises(ConfigError, match=r"'note'.*FilterObservation,filter_keys:\[place\]"):
        GymEnv(Fixed(Dict(place=Discrete(2), note=spaces.Text(5))))


def test_minigrids_codes_are_divided_by_10_and_its_pixels_by_255():
    codes = GymEnv(MINIGRID, wrappers=[ImgObsWrapper])
    # The codes of empty, wall, grey and goal are 1, 2, 5 and 8.
    assert np.unique(network_input(codes)).tolist() == pytest.approx([0, 0.1, 0.2, 0.5, 0.8])
    pixels = GymEnv(MINIGRID, wrappers=[RGBImgPartialObsWrapper, ImgObsWrapper])
    assert pixels.space.describe() == "an image of 56 x 56 with 3 channels, divided by 255"


def earlier_rule(space, observation):
    """The frame and the scale that runs of formats 1 and 2 were trained with."""
    if not isinstance(space, Box):
        return np.array(spaces.flatten(space, observation), np.float32), 1.0
    frame = np.array(observation, space.dtype if space.dtype in (np.uint8, bool) else np.float32)
    shape = space.shape
    if len(shape) == 3 and shape[0] < shape[2] and shape[1] != shape[0]:
        frame = np.moveaxis(frame, 0, -1)
    elif len(shape) == 2 and frame.dtype != np.float32:
        frame = frame[..., None]
    elif len(shape) != 3:
        frame = frame.ravel()
    return frame, 1 / 255 if frame.dtype == np.uint8 and space.high.max() == 255 else 1.0


@pytest.mark.parametrize(
    "space",
    [
        *(
            Box(0, high, shape, dtype)
            for shape in [(), (3,), (4, 5), (6, 7, 12), (3, 3, 9), (9, 9, 3), (2, 4, 4, 3)]
            for high, dtype in [(255, np.uint8), (9, np.uint8), (1, bool), (255, np.int64), (255, np.float64)]
        ),
        Discrete(5, start=2),
        MultiDiscrete([[2, 3], [4, 2]]),
        MultiBinary([3, 3]),
        Dict(z=Box(0, 255, (4, 4, 3), np.uint8), a=Tuple([Discrete(3), spaces.Text(4)])),
        gymnasium.make("Blackjack-v1").observation_space,
    ],
    ids=str,
)
def test_guess_and_bytes_give_stored_runs_their_input(space):
    space.seed(0)
    frame, scale = earlier_rule(space, observation := space.sample())
    env = GymEnv(Fixed(space, observation), observation_layout="guess", observation_scale="bytes")
    np.testing.assert_array_equal(env.reset(0), frame, strict=True)
    assert (env.space.frame, env.space.dtype, env.space.scale) == (frame.shape, frame.dtype.name, (scale,))
