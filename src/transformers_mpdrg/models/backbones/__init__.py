"""All that differs between the kinds of model, one file a kind."""
