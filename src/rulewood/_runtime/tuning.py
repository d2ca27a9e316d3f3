"""The thresholds that choose between ways of getting the same answer, each with how it was measured."""
