import math

import pytest
import torch
from torch.nn import functional

from tandemrl.envs import Space
from tandemrl.networks import MLP, MinAtar2D, MinAtar3D, Nature
from tandemrl.networks.products import linear

VECTOR = Space((4,), "float32", 2, scale=(1, 2, 3, 4), offset=(0, 1, 0, -1))
ATARI = Space((84, 84), "uint8", 18, stack=4, scale=(1 / 255,))


def minatar(channels):
    return Space((10, 10, channels), "bool", 6)


def build(architecture, space, outputs_per_action=1):
    return architecture.build(space, outputs_per_action=outputs_per_action, seed=0)


@pytest.mark.parametrize(
    ("architecture", "space", "quantiles", "count"),
    [
        (MLP(), VECTOR, 1, 5 * 512 + 513 * 512 + 513 * 2),
        (MLP(depth=0), VECTOR, 1, 5 * 2),
        (MinAtar3D(), minatar(7), 1, 28 * 16 + (1600 * 7 + 1) * 6),
        (MinAtar2D(), minatar(4), 1, 37 * 16 + 1025 * 128 + 129 * 6),
        (Nature(), ATARI, 1, 257 * 32 + 513 * 64 + 577 * 64 + 3137 * 512 + 512 * 18 + 1),  # One bias.
        (Nature(), ATARI, 201, 257 * 32 + 513 * 64 + 577 * 64 + 3137 * 512 + 513 * 18 * 201),
    ],
)
def test_sizes_are_the_papers(architecture, space, quantiles, count):
    assert sum(p.numel() for p in build(architecture, space, quantiles).parameters()) == count


def test_initialisers_are_the_papers():
    xavier = [
        (build(MLP(), VECTOR).layers[1], 6 / 1024),
        (build(MinAtar3D(), minatar(4)).layers[0], 6 / (27 * 17)),
    ]
    for layer, square in xavier:
        assert 0.97 < layer.weight.abs().max() / math.sqrt(square) <= 1
        assert not layer.bias.any()
    for layer, fan_in in zip(build(Nature(), ATARI).layers, (256, 512, 576, 3136, 512), strict=True):
        assert 0.99 < layer.weight.abs().max() * math.sqrt(fan_in) <= 1
        assert 0 < layer.bias.abs().max() * math.sqrt(fan_in) <= 1


def assert_same_function(ours, theirs, parameters):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    weights = torch.randn_like(ours)
    for a, b in zip(*(torch.autograd.grad(y, parameters, weights) for y in (ours, theirs)), strict=True):
        torch.testing.assert_close(a, b, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "sizes", [(4, 512, 512, 2), (3136, 512, 18), (512, 1206), (6400, 6), (3, 7, 5), (8, 3)]
)
@pytest.mark.parametrize("batch", [1, 32, 128])
def test_tuned_dense_layers_equal_the_plain_ones(sizes, batch):
    torch.manual_seed(0)
    parameters = []
    for inputs, outputs in zip(sizes, sizes[1:], strict=False):  # noqa: RUF007
        parameters += [
            torch.randn(outputs, inputs) / inputs**0.5,
            torch.randn(outputs),
        ]
    x = torch.randn(batch, sizes[0])
    leaves = [tensor.requires_grad_() for tensor in (x, *parameters)]
    ours = plain = x
    for index in range(0, len(parameters), 2):
        hidden = index + 2 < len(parameters)
        ours = linear(ours, *parameters[index : index + 2], relu=hidden)
        plain = functional.linear(plain, *parameters[index : index + 2])
        plain = plain.relu() if hidden else plain
    assert_same_function(ours, plain, leaves)


@pytest.mark.parametrize("channels", [1, 4, 7, 10])
def test_minatar_network_is_a_padded_3d_convolution(channels):
    torch.manual_seed(0)
    network = build(MinAtar3D(), minatar(channels))
    conv, head = network.layers
    conv.bias.data.normal_()
    images = (torch.rand(5, 10, 10, channels) < 0.2).float()
    maps = functional.conv3d(images[:, None], conv.weight, conv.bias, padding=1).relu()
    expected = functional.linear(maps.movedim(1, -1).flatten(1), head.weight, head.bias)
    assert_same_function(network(images), expected, list(network.parameters()))


def test_nature_network_equals_plain_convolutions():
    torch.manual_seed(0)
    network, images = build(Nature(), ATARI), torch.rand(3, 84, 84, 4)
    x = images.permute(0, 3, 1, 2).contiguous()
    for layer, stride in zip(network.layers[:3], (4, 2, 1), strict=True):
        x = functional.conv2d(x, layer.weight.contiguous(), layer.bias, stride).relu()
    hidden, last = network.layers[3:]
    x = functional.linear(x.permute(0, 2, 3, 1).flatten(1), hidden.weight, hidden.bias).relu()
    expected = x @ last.weight.T + last.bias
    assert_same_function(network(images), expected, list(network.parameters()))


def test_networks_are_torchs_layers_with_named_parameters_and_draw_nothing_from_the_global_generator():
    before = torch.get_rng_state()
    network = build(MinAtar2D(layer_norm=True), minatar(4))
    assert torch.equal(torch.get_rng_state(), before)
    kinds = torch.nn.Conv2d, torch.nn.Linear, torch.nn.Linear
    assert all(map(isinstance, network.layers, kinds)) and isinstance(
        network.layers[0].norm, torch.nn.LayerNorm
    )
    assert {name: tuple(each.shape) for name, each in network.state_dict().items() if "weight" in name} == {
        "layers.0.weight": (16, 4, 3, 3),
        "layers.0.norm.weight": (16,),
        "layers.1.weight": (128, 1024),
        "layers.1.norm.weight": (128,),
        "layers.2.weight": (6, 128),
    }
