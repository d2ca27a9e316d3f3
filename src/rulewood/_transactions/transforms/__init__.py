"""What gives transactions other items or item attributes. Each works on a vocabulary and its index."""
