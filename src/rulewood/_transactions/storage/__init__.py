"""The parts of an index file, each with its writer and its checking reader."""
