class BenchmarkError(Exception):
    """A run that cannot be trusted, and so gives no figure."""
