"""The `mpdrg` command line: one module a verb."""
