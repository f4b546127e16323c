"""The command line: one thin module a command. Each imports its work late, so that --help is quick."""
