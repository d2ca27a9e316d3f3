"""What the recommended classifiers do with a grown tree: prune it, boost it, or turn it into rules."""
