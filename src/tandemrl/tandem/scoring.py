"""A learner's row of results at the end of an iteration."""

import statistics
import time

from tandemrl.acting.evaluator import Evaluation
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import Row


def start_row(pair: ActivePassivePair, iteration: int, evaluation: Evaluation | None, seconds: float) -> Row:
    """`evaluation` took that many `seconds`. A learner that has diverged has none."""
    row: Row = {"iteration": iteration, "step": pair.step, "eval_episodes": 0, "wall_time": time.time()}
    if evaluation is None:
        return row
    if (phase := pair.schedule.phase(iteration - 1)).collects:
        row["epsilon"] = pair.epsilon_at(pair.step, phase)
    if evaluation.returns:
        row["eval_return"] = statistics.fmean(evaluation.returns)
        row["eval_episodes"], row["eval_cut_episodes"] = len(evaluation.returns), evaluation.cut
        row["eval_steps_per_s"] = evaluation.steps / seconds
        if pair.space.reference_scores:
            random, human = pair.space.reference_scores
            row["human_normalized_score"] = (row["eval_return"] - random) / (human - random)
    return row
