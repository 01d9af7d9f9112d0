"""The `mpdrg` command line: its entry, the flags that verbs share, and the `verbs`."""
