"""`trainer.compile=true`: each learner's forward passes, loss and backward pass through `torch.compile`."""

from collections.abc import Sequence

import torch

from tandemrl.errors import ConfigError, warn_once
from tandemrl.execution.trial import trial
from tandemrl.replay import Sample
from tandemrl.tandem.update import Update


def compile_learners(update: Update, draw: Sequence[Sample]) -> None:
    """Each learner is compiled on its own, so that its arithmetic does not depend on the others.

    One with foreign code is not: compiling would change its random numbers, and freeze what it reads.
    """
    torch.compiler.reset()  # Earlier runs in this process would use up the allowance of recompilations.
    for learner in update.learners:
        if learner.foreign:
            warn_once("Your own code runs on the plain path: trainer.compile=true applies to ours alone.")
        else:
            learner.objective = torch.compile(learner.plain_objective, dynamic=False)
    try:
        with torch._dynamo.config.patch(recompile_limit=64):
            trial(update.learners, lambda: update(draw))
    except torch._dynamo.exc.BackendCompilerFailed as error:
        reason = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"trainer.compile=true, but compiling failed ({reason}). Install a C++ compiler, or use "
            "trainer.compile=false."
        ) from error
