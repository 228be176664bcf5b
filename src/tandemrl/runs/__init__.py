"""Run folders: what they hold, and who may write to them."""

# The version of a run folder's and a checkpoint's layout. Raising it needs a migration and a new fixture.
FORMAT = 3
