"""Run folders: what they hold, and who may write to them. Nothing here imports torch."""

# The version of a run folder's and a checkpoint's layout. Raising it needs a migration and a new fixture.
FORMAT = 2
