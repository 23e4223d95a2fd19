"""One module to a command. Each imports what it needs when it runs, so that `--help` stays quick."""
