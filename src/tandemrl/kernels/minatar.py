"""MinAtar's networks: a convolution of 16 filters, then dense layers.

An image's values are its cells, and most are zero. A site that no set cell reaches holds `relu(bias)`, the
background, which adds the same to the next layer in every image. So only the sites that are reached are
computed, as differences from the background. No image changes another's outputs, and no call another's.

The arguments that recur:
    layout: For each layer, where its weight and its bias start in `flat`, its inputs and its outputs.
    reach: (bounds, taps). Cell `c` has `taps[bounds[c] : bounds[c + 1]]`. Each is a site that it adds to, and
        the entry of the filters that it is multiplied by.
    cells: (firsts, found, values). Image `i` has the set cells `found[firsts[i] : firsts[i + 1]]`.
    maps: (starts, places, differences), with an entry for each site that is reached. `starts[i]` bounds image
        i's entries in each span of sites, and `places` says where they lie in a row of the next weight.
"""

from typing import Any

import numpy as np

from tandemrl.kernels import Array, kernel
from tandemrl.kernels.sites import (
    AVX512,
    FILTERS,
    Site,
    add_product,
    filled,
    first_bit,
    gated,
    minus,
    plus,
    read,
    set_bits,
    total,
    write,
)

Arrays = tuple[Array, ...]
# A site, or a number, for each of `_ROWS` rows.
_Six = tuple[Any, ...]

# A weight is multiplied in blocks of so many rows and sites. The rows' sums fill AVX2's registers, a span's
# sites are the bits of a number, and a block fits the first cache.
_ROWS, _SPAN = 6, 64
# It does not affect any result.
_ROUNDS = 1 if AVX512 else 2

# Only kernels call these. A wrapper for Python would take longer to compile than they do.
_inner = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)
_inline = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


@kernel
def forward(images: Array, flat: Array, layout: Array, reach: Arrays, keep: bool) -> tuple[Array, Any]:
    """The outputs and, if `keep`, what `backward` needs, which takes a while to hand to Python."""
    (filters, filter_bias), (weight, bias) = _layer(flat, layout, 0), _layer(flat, layout, 1)
    cells = _set_cells(images)
    maps = _convolve(cells, reach, filters, filter_bias, weight.shape[1] // FILTERS)
    units = np.empty(len(images) * _units_before(layout, len(layout)), np.float32)
    outputs = _units(units, layout, 1, len(images))
    _multiply(maps, _relu(read(filter_bias, 0)), weight, bias, outputs)
    for layer in range(2, len(layout)):
        inputs, outputs = outputs, _units(units, layout, layer, len(images))
        _dense(inputs, *_layer(flat, layout, layer), outputs)
    return outputs, (cells, maps, units) if keep else None


@kernel
def backward(
    gradient: Array, saved: Any, flat: Array, layout: Array, reach: Arrays, fixed: int, result: Array
) -> None:
    """Given the `gradient` of the outputs, fill `result`, which is like `flat`, from layer `fixed` on."""
    cells, maps, units = saved
    for layer in range(len(layout) - 1, 0, -1):
        weight, (d_weight, d_bias) = _layer(flat, layout, layer)[0], _layer(result, layout, layer)
        if layer < fixed:
            return
        _column_sums(gradient, d_bias)
        if layer > 1:
            gradient = _dense_back(
                gradient, _units(units, layout, layer - 1, len(gradient)), weight, d_weight
            )
    background, d_maps = _relu(read(_layer(flat, layout, 0)[1], 0)), _sites(len(maps[1]), filled(0))
    if len(layout) == 2:  # Most losses read one action's outputs, but about half of the hidden units are on.
        d_background = _back_by_output(gradient, d_bias, maps, background, weight, d_weight, d_maps)
    else:
        d_background = _back_by_site(gradient, d_bias, maps, background, weight, d_weight, d_maps)
    if not fixed:
        d_filters, d_bias = _layer(result, layout, 0)
        change = _convolve_back(cells, reach, maps, background, d_maps, weight.shape[1] // FILTERS, d_filters)
        write(d_bias, 0, plus(change, gated(d_background, background)))


@_inner
def _set_cells(images: Array) -> Arrays:
    every, size = images.reshape(-1), images.shape[1] * images.shape[2] * images.shape[3]
    found, count, whole = np.empty(len(every), np.uint64), 0, len(every) // _SPAN * _SPAN
    for start in range(0, whole, _SPAN):
        bits = _set_in_span(every, start)
        while bits:
            found[count] = start + first_bit(bits)
            count, bits = count + 1, bits & (bits - 1)
    for at in range(whole, len(every)):
        found[count] = at
        count += every[at] != 0
    firsts, values, index = np.empty(len(images) + 1, np.int64), np.empty(count, np.float32), 0
    firsts[0] = 0
    for image in range(len(images)):
        while index < count and np.int64(found[index]) < (image + 1) * size:
            values[index] = every[found[index]]
            found[index] -= np.uint64(image * size)
            index += 1
        firsts[image + 1] = index
    return firsts, found, values


@_inner
def _convolve(cells: Arrays, reach: Arrays, filters: Array, bias: Array, sites: int) -> Arrays:
    (firsts, found, values), (bounds, taps), blank = cells, reach, read(bias, 0)
    images, spans = len(firsts) - 1, -(-sites // _SPAN)
    by_entry, canvas = _room(filters.shape[1]), _sites(sites, blank)
    _transpose(filters, by_entry.reshape(-1, FILTERS))
    reached = _sites(spans * _SPAN // FILTERS, filled(0))
    starts, places = np.empty((images, spans + 1), np.int64), np.empty(images * sites, np.uint32)
    differences, count = _room(images * sites), 0
    for image in range(images):
        for index in range(firsts[image], firsts[image + 1]):
            cell, value = found[index], values[index]
            for tap in range(bounds[cell], bounds[cell + np.uint64(1)]):
                site, factor = taps[tap, 0], read(by_entry, taps[tap, 1] * FILTERS)
                write(canvas, site * FILTERS, add_product(read(canvas, site * FILTERS), value, factor))
                reached[site] = 1
        for span in range(spans):
            starts[image, span], bits = count, _set_in_span(reached, span * _SPAN)
            for part in range(0, _SPAN, FILTERS):
                write(reached, span * _SPAN + part, filled(0))
            while bits:
                at = (span * _SPAN + first_bit(bits)) * FILTERS
                write(differences, count * FILTERS, minus(_relu(read(canvas, at)), _relu(blank)))
                write(canvas, at, blank)
                places[np.uint64(count)] = at
                count, bits = count + 1, bits & (bits - 1)
        starts[image, spans] = count
    return starts, places[:count], differences


@_inner
def _convolve_back(
    cells: Arrays, reach: Arrays, maps: Arrays, background: Site, d_maps: Array, sites: int, d_filters: Array
) -> Site:
    """Returns how much the bias's gradient differs from what it would be if no site were reached."""
    (firsts, found, values), (bounds, taps), (starts, places, differences) = cells, reach, maps
    by_entry, canvas, change = _sites(d_filters.shape[1], filled(0)), _room(sites), filled(0)
    for image in range(len(starts)):
        own = filled(0)
        for entry in range(starts[image, 0], starts[image, -1]):
            flow = read(d_maps, entry * FILTERS)
            passed = gated(flow, plus(read(differences, entry * FILTERS), background))
            write(canvas, places[np.uint64(entry)], passed)
            own = plus(own, minus(passed, gated(flow, background)))
        change = plus(change, own)
        for index in range(firsts[image], firsts[image + 1]):
            cell, value = found[index], values[index]
            for tap in range(bounds[cell], bounds[cell + np.uint64(1)]):
                at, passed = taps[tap, 1] * FILTERS, read(canvas, taps[tap, 0] * FILTERS)
                write(by_entry, at, add_product(read(by_entry, at), value, passed))
    _transpose(by_entry.reshape(-1, FILTERS), d_filters)
    return change


@_inner
def _multiply(maps: Arrays, background: Site, weight: Array, bias: Array, outputs: Array) -> None:
    (starts, places, differences), width = maps, weight.shape[1]
    spans, so_far = starts.shape[1] - 1, _room(len(outputs) * _ROWS)
    for first in range(0, len(weight), _ROWS):
        rows = _rows(first, len(weight), width)
        for span in range(spans):
            empty = _zeros()
            for at in range(span * _SPAN * FILTERS, min((span + 1) * _SPAN * FILTERS, width), FILTERS):
                empty = _add_products(empty, _read_rows(weight, rows, at), background)
            for image in range(len(outputs)):
                sums, kept = empty, image * _ROWS * FILTERS
                if span:
                    sums = _add_products(sums, _read_rows(so_far, _rows(0, _ROWS, FILTERS), kept), filled(1))
                for entry in range(starts[image, span], starts[image, span + 1]):
                    factors = _read_rows(weight, rows, places[np.uint64(entry)])
                    sums = _add_products(sums, factors, read(differences, entry * FILTERS))
                for k in range(_ROWS):
                    if span < spans - 1:
                        write(so_far, kept + k * FILTERS, sums[k])
                    elif first + k < len(weight):
                        outputs[image, first + k] = total(sums[k]) + bias[first + k]


@_inner
def _back_by_output(
    gradient: Array,
    d_bias: Array,
    maps: Arrays,
    background: Site,
    weight: Array,
    d_weight: Array,
    d_maps: Array,
) -> Site:
    """Fills `d_weight`, adds to `d_maps`, and returns the sum of all sites' gradients. It skips zeros."""
    (starts, places, differences), everywhere = maps, filled(0)
    for row in range(len(weight)):
        factors, d_factors, sums = weight[row], d_weight[row], filled(0)
        for at in range(0, len(factors), FILTERS):
            write(d_factors, at, add_product(0, d_bias[row], background))
            sums = plus(sums, read(factors, at))
        everywhere = add_product(everywhere, d_bias[row], sums)
        for image in range(len(gradient)):
            flow = gradient[image, row]
            if flow != 0:
                for entry in range(starts[image, 0], starts[image, -1]):
                    at, own = places[np.uint64(entry)], entry * FILTERS
                    write(d_factors, at, add_product(read(d_factors, at), flow, read(differences, own)))
                    write(d_maps, own, add_product(read(d_maps, own), flow, read(factors, at)))
    return everywhere


@_inner
def _back_by_site(
    gradient: Array,
    d_bias: Array,
    maps: Arrays,
    background: Site,
    weight: Array,
    d_weight: Array,
    d_maps: Array,
) -> Site:
    """As `_back_by_output`. It skips no zero, but keeps a site's weights and their gradients in registers."""
    (starts, places, differences), images, width = maps, len(gradient), weight.shape[1]
    counts, visits = np.zeros(width // FILTERS, np.int64), np.empty((width // FILTERS, images, 2), np.uint32)
    for image in range(images):
        for entry in range(starts[image, 0], starts[image, -1]):
            site = places[entry] // FILTERS
            visits[site, counts[site], 0], visits[site, counts[site], 1] = image, entry
            counts[site] += 1
    everywhere, flows = filled(0), np.empty((images + 1, _ROWS), np.float32)
    for first in range(0, len(weight), _ROWS):
        rows, count = _rows(first, len(weight), width), min(_ROWS, len(weight) - first)
        for image in range(images + 1):  # The background counts as one more image.
            source = gradient[image] if image < images else d_bias
            for k in range(_ROWS):
                flows[image, k] = source[first + k] if k < count else 0
        for site in range(len(counts)):
            factors, flow = _read_rows(weight, rows, site * FILTERS), _row(flows, images)
            sums = _add_products(_zeros(), flow, background)
            everywhere = plus(everywhere, _add_all(filled(0), flow, factors))
            # Where registers cannot hold both the weights and their gradients, each has a round of its own.
            for turn in range(_ROUNDS):
                for visit in range(counts[site]):
                    flow, own = _row(flows, visits[site, visit, 0]), visits[site, visit, 1] * FILTERS
                    if turn == 0:
                        write(d_maps, own, _add_all(read(d_maps, own), flow, factors))
                    if turn == _ROUNDS - 1:
                        sums = _add_products(sums, flow, read(differences, own))
            for k in range(_ROWS):
                if k < count:
                    write(d_weight, rows[k] + site * FILTERS, sums[k])
    return everywhere


@_inner
def _dense(inputs: Array, weight: Array, bias: Array, outputs: Array) -> None:
    """`inputs` get their ReLU first."""
    width = weight.shape[1]
    for image in range(len(inputs)):
        for i in range(width):
            inputs[image, i] = np.float32(0) if inputs[image, i] < 0 else inputs[image, i]
    whole = width // FILTERS * FILTERS
    for first in range(0, len(weight), _ROWS):
        rows = _rows(first, len(weight), width)
        for image in range(len(inputs)):
            sums = _zeros()
            for at in range(0, whole, FILTERS):
                sums = _add_products(sums, _read_rows(weight, rows, at), read(inputs, image * width + at))
            for k in range(_ROWS):
                if first + k < len(weight):
                    outputs[image, first + k] = total(sums[k]) + bias[first + k]
    for i in range(whole, width):
        for image in range(len(inputs)):
            for row in range(len(weight)):
                outputs[image, row] += inputs[image, i] * weight[row, i]


@_inner
def _dense_back(gradient: Array, inputs: Array, weight: Array, d_weight: Array) -> Array:
    """Returns the gradient from before the ReLU of `inputs`."""
    d_inputs, width = np.zeros(inputs.shape, np.float32), weight.shape[1]
    for row in range(len(weight)):
        for i in range(width):
            d_weight[row, i] = 0
        for image in range(len(inputs)):
            flow = gradient[image, row]
            if flow != 0:
                for i in range(width):
                    d_weight[row, i] += flow * inputs[image, i]
                for i in range(width):
                    d_inputs[image, i] += flow * weight[row, i]
    for image in range(len(inputs)):
        for i in range(width):
            d_inputs[image, i] = np.float32(0) if inputs[image, i] <= 0 else d_inputs[image, i]
    return d_inputs


@_inner
def _column_sums(matrix: Array, sums: Array) -> None:
    for i in range(len(sums)):
        sums[i] = 0
    for row in range(len(matrix)):
        for i in range(len(sums)):
            sums[i] += matrix[row, i]


@_inner
def _transpose(matrix: Array, result: Array) -> None:
    for row in range(len(matrix)):
        for column in range(len(result)):
            result[column, row] = matrix[row, column]


@_inner
def _layer(flat: Array, layout: Array, layer: int) -> tuple[Array, Array]:
    weight, bias, inputs, outputs = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
    return flat[weight : weight + outputs * inputs].reshape(outputs, inputs), flat[bias : bias + outputs]


@_inner
def _units_before(layout: Array, layer: int) -> int:
    count = 0
    for earlier in range(1, layer):
        count += layout[earlier, 3]
    return count


@_inner
def _units(units: Array, layout: Array, layer: int, images: int) -> Array:
    """A dense layer's outputs, in the array that holds those of all."""
    start, width = images * _units_before(layout, layer), layout[layer, 3]
    return units[start : start + images * width].reshape(images, width)


@_inner
def _room(sites: int) -> Array:
    """It starts on a cache line, so that no site straddles two."""
    room = np.empty((sites + 1) * FILTERS, np.float32)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + sites * FILTERS]


@_inner
def _sites(count: int, site: Site) -> Array:
    room = _room(count)
    for at in range(0, len(room), FILTERS):
        write(room, at, site)
    return room


@_inline
def _set_in_span(values: Array, start: int) -> int:
    bits = 0
    for part in range(0, _SPAN, FILTERS):
        bits |= set_bits(read(values, start + part)) << part
    return bits


@_inline
def _relu(site: Site) -> Site:
    return gated(site, site)


@_inline
def _rows(first: int, count: int, width: int) -> _Six:
    """Where the rows from `first` on start. Past `count`, the last one is repeated."""
    a, last = first * width, (count - 1) * width
    b, c, d = min(a + width, last), min(a + 2 * width, last), min(a + 3 * width, last)
    return a, b, c, d, min(a + 4 * width, last), min(a + 5 * width, last)


@_inline
def _read_rows(array: Array, rows: _Six, at: int) -> _Six:
    a, b, c = read(array, rows[0] + at), read(array, rows[1] + at), read(array, rows[2] + at)
    return a, b, c, read(array, rows[3] + at), read(array, rows[4] + at), read(array, rows[5] + at)


@_inline
def _row(matrix: Array, row: int) -> _Six:
    return matrix[row, 0], matrix[row, 1], matrix[row, 2], matrix[row, 3], matrix[row, 4], matrix[row, 5]


@_inline
def _zeros() -> _Six:
    return filled(0), filled(0), filled(0), filled(0), filled(0), filled(0)


@_inline
def _add_products(sums: _Six, factors: _Six, site: Site) -> _Six:
    return (
        add_product(sums[0], factors[0], site),
        add_product(sums[1], factors[1], site),
        add_product(sums[2], factors[2], site),
        add_product(sums[3], factors[3], site),
        add_product(sums[4], factors[4], site),
        add_product(sums[5], factors[5], site),
    )


@_inline
def _add_all(site: Site, numbers: _Six, sites: _Six) -> Site:
    for k in range(_ROWS):
        site = add_product(site, numbers[k], sites[k])
    return site
