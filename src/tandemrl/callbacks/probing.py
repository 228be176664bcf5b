"""Showing a pair's learners to probes, on the replay's states and on those visited in evaluation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from tandemrl.callbacks import Probe, View
from tandemrl.errors import ConfigError
from tandemrl.replay import Batch, Replay
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import ACTORS, COLUMN_NAME, COLUMNS, Row
from tandemrl.utils.seeding import derive_seed

STATES = 1024
_REHEARSED_UPDATES = 4


def check_probes(pair: ActivePassivePair, probes: Sequence[Probe]) -> None:
    if probes and pair.sequence_layout:
        raise ConfigError(
            f"The probe {type(probes[0]).__name__} looks at single states, but with replay.sequence_length="
            f"{pair.replay_settings.sequence_length} values depend on what came before. Remove the callback."
        )


def survey(
    pair: ActivePassivePair,
    probes: Sequence[Probe],
    visited: Mapping[str, Sequence[np.ndarray]],
    iteration: int,
) -> dict[str, Row]:
    """The measurements of each learner that `visited` names. Nothing is measured before learning starts."""
    rows: dict[str, Row] = {name: {} for name in visited}
    replay, encoder = pair.replay, pair.active.encoder
    if not probes or pair.step < max(1, pair.replay_settings.warmup):
        return rows
    assert isinstance(replay, Replay)
    uniform = np.random.default_rng(derive_seed(pair.seed, "probes", iteration)).random(STATES)
    views: dict[tuple[str, str], View] = {}

    @cache
    def rehearsed() -> dict[View, np.ndarray]:
        later: dict[View, list[np.ndarray]] = {view: [] for view in views.values()}
        with _rehearsal(pair, iteration) as update:
            for ahead in range(1, 1 + _REHEARSED_UPDATES):
                update(ahead)
                for view, actions in later.items():
                    actions.append(view.now().greedy)
        return {view: np.array(actions) for view, actions in later.items()}

    def show(name: str, prefix: str, observations: torch.Tensor, action: np.ndarray | None) -> None:
        active = None
        for learner in dict.fromkeys((pair.active, pair.learners[name])):
            active = View(
                learner,
                observations,
                action,
                active,
                rescales=pair.rescales,
                rehearse=lambda v: rehearsed()[v],
            )
            views[name, prefix] = active

    for name, states in visited.items():
        agent = pair.passive.get(name)
        if agent and agent.dataset is not None:
            sample = agent.dataset.sample(uniform, agent.dataset.capacity)
        else:
            sample = replay.sample(uniform, agent.window if agent else pair.replay_settings.capacity)
        batch = Batch(sample, encoder, pair.discounts)
        show(name, "", batch.observation, batch.action.cpu().numpy())
        if states:
            chosen = np.array(
                [states[i] for i in np.linspace(0, len(states) - 1, min(len(states), STATES), dtype=int)]
            )
            show(name, "visited_", encoder(torch.from_numpy(chosen).to(replay.device)), None)
    for (name, prefix), view in views.items():
        for probe in probes:
            for column, values in probe.measure(view).items():
                _check_name(probe, prefix + column, rows[name])
                if np.size(values) and np.isfinite(mean := float(np.mean(np.asarray(values, float)))):
                    rows[name][prefix + column] = mean
    return rows


@contextmanager
def _rehearsal(pair: ActivePassivePair, iteration: int) -> Iterator[Callable[[int], object]]:
    """A function that makes that iteration's n-th further update. Afterwards, none has happened."""
    snapshots = {learner: learner.snapshot() for learner in pair.learners.values()}
    diverged = [name for name, each in pair.learners.items() if each.record.diverged_step is not None]
    update = pair.make_update(
        active_learns=pair.schedule.phase(iteration - 1).active_learns, without=diverged
    )
    try:
        yield lambda ahead: update(pair.draw(ahead))
    finally:
        for learner, snapshot in snapshots.items():
            learner.restore(snapshot)


def _check_name(probe: Probe, column: str, row: Row) -> None:
    if column in (*COLUMNS, *ACTORS, "wall_time", *row) or not COLUMN_NAME.fullmatch(column):
        raise ConfigError(
            f"The probe {type(probe).__name__} calls a column {column!r}. Choose a new name, of lower-case "
            "letters, digits and '_'."
        )
