"""The `s2s` command. Each module is one subcommand: it parses, calls the library, and prints."""
