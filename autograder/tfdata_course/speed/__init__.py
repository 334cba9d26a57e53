"""Where a pipeline's time goes: the measuring behind `profile` and `compare`."""
