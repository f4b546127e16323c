"""The command line: thin modules of related commands. A command imports its work late, so that --help is quick."""
