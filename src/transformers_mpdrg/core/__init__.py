"""What every other folder needs: the message schema, names, windows, times, errors and safe writes."""
