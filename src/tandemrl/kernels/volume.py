"""MinAtar's whole network, one image at a time. The images are mostly zeros, and the maps stay in the cache.

Shapes: `images` [B, H, W, C], `filters` [F, 3, 3, 3, 1], `weight` [outputs, H * W * C * F].
"""

import numpy as np

from tandemrl.kernels import Array, kernel


@kernel
def forward(images: Array, filters: Array, filter_bias: Array, weight: Array, bias: Array) -> Array:
    bands, background, canvas = _prepare(images, filters, filter_bias)
    maps, outputs = _aligned(2, weight.shape[1]), np.empty((len(images), len(weight)), np.float32)
    # Two images and three outputs at a time, since loading numbers takes longer than multiplying them.
    # Past the end, the last one is repeated.
    for m in range(0, len(images), 2):
        n = min(m + 1, len(images) - 1)
        for image in range(m, n + 1):
            _convolve(images[image], bands, background, canvas, maps[image - m])
        for a in range(0, len(weight), 3):
            b, c = min(a + 1, len(weight) - 1), min(a + 2, len(weight) - 1)
            x, y, wa, wb, wc = maps[0], maps[n - m], weight[a], weight[b], weight[c]
            xa = xb = xc = ya = yb = yc = np.float32(0)
            for i in range(len(x)):
                xa, xb, xc = xa + x[i] * wa[i], xb + x[i] * wb[i], xc + x[i] * wc[i]
                ya, yb, yc = ya + y[i] * wa[i], yb + y[i] * wb[i], yc + y[i] * wc[i]
            outputs[m, a], outputs[m, b], outputs[m, c] = xa + bias[a], xb + bias[b], xc + bias[c]
            outputs[n, a], outputs[n, b], outputs[n, c] = ya + bias[a], yb + bias[b], yc + bias[c]
    return outputs


@kernel
def backward(
    images: Array,
    filters: Array,
    filter_bias: Array,
    weight: Array,
    gradient: Array,
    d_filters: Array,
    d_filter_bias: Array,
    d_weight: Array,
    d_bias: Array,
) -> None:
    """Add to the last four arrays the parameters' gradients, given that of the outputs."""
    bands, background, canvas = _prepare(images, filters, filter_bias)
    _, height, width, channels = images.shape
    cell, line = channels * len(filters), len(background)
    maps, d_maps = _aligned(1, weight.shape[1])[0], _aligned(1, weight.shape[1])[0]
    d_bands = _aligned(*bands.shape)
    d_canvas, d_background = _aligned(*canvas.shape), _aligned(1, line)[0]
    for image in range(len(images)):
        _convolve(images[image], bands, background, canvas, maps)
        for index in range(len(maps)):
            d_maps[index] = 0
        for output in range(len(weight)):
            if gradient[image, output] != 0:  # Most losses read one action's value.
                d_bias[output] += gradient[image, output]
                _add(d_weight[output], maps, gradient[image, output])
                _add(d_maps, weight[output], gradient[image, output])
        for y in range(height):
            inside, live, flow = d_canvas[y + 1, cell:], maps[y * line :], d_maps[y * line :]
            for index in range(line):
                value = flow[index]
                inside[index] = value if live[index] > 0 else np.float32(0)
                d_background[index] += inside[index]
        for y in range(height):
            for x in range(width):
                for channel in range(channels):
                    value = images[image, y, x, channel]
                    if value != 0:
                        for row in range(3):
                            _add(d_bands[3 * channel + row], d_canvas[y + row, x * cell :], value)
    _band(d_filters, d_bands, True)
    for start in range(0, line, len(filters)):
        _add(d_filter_bias, d_background[start:], np.float32(1))


@kernel
def _prepare(images: Array, filters: Array, bias: Array) -> tuple[Array, Array, Array]:
    """The bands, one row of an empty image's maps, and room for the maps with a margin of one cell."""
    _, height, width, channels = images.shape
    cell = channels * len(filters)
    bands, background = _aligned(3 * channels, 3 * cell), _aligned(1, width * cell)[0]
    _band(filters, bands, False)
    for start in range(0, len(background), len(bias)):
        for index in range(len(bias)):
            background[start + index] = bias[index]
    return bands, background, _aligned(height + 2, (width + 2) * cell)


@kernel
def _band(filters: Array, bands: Array, reverse: bool) -> None:
    """`bands[3 * c + r]` is what a one in channel `c` adds to three cells of the r-th row around it.

    Fills `bands` from `filters` or, in `reverse`, adds to each filter entry the band entries made of it.
    """
    channels, count = len(bands) // 3, len(filters)
    for channel in range(channels):
        for row in range(3):
            band = bands[3 * channel + row]
            for column in range(3):
                for reached in range(max(0, channel - 1), min(channels, channel + 2)):
                    start, depth = (column * channels + reached) * count, channel - reached + 1
                    for f in range(count):
                        if reverse:
                            filters[f, 2 - row, 2 - column, depth, 0] += band[start + f]
                        else:
                            band[start + f] = filters[f, 2 - row, 2 - column, depth, 0]


@kernel
def _convolve(image: Array, bands: Array, background: Array, canvas: Array, maps: Array) -> None:
    """Fill `maps`, ReLU included. What lands in the margin of `canvas` is never read."""
    height, width, channels = image.shape
    cell, line = bands.shape[1] // 3, len(background)
    for y in range(height):
        inside = canvas[y + 1, cell:]
        for index in range(line):
            inside[index] = background[index]
    for y in range(height):
        for x in range(width):
            for channel in range(channels):
                value = image[y, x, channel]
                if value != 0:
                    for row in range(3):
                        _add(canvas[y + row, x * cell : (x + 3) * cell], bands[3 * channel + row], value)
    for y in range(height):
        inside, result = canvas[y + 1, cell:], maps[y * line :]
        for index in range(line):
            result[index] = np.float32(0) if inside[index] < 0 else inside[index]


@kernel
def _aligned(rows: int, columns: int) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    room = np.zeros(rows * columns + 16, np.float32)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + rows * columns].reshape(rows, columns)


@kernel(forceinline=True)
def _add(total: Array, values: Array, factor: np.float32) -> None:
    for index in range(len(total)):
        total[index] += factor * values[index]
