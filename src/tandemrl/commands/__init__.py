"""What the command does once its arguments are understood. Each function returns an exit status."""
