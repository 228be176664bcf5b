# Both agents learn from the first step to the last.
name: tandem
