"""One module for each benchmark, with `run(arguments) -> figures`."""
