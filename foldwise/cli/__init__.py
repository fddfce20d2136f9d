"""The `foldwise` command: a module for each subcommand."""
