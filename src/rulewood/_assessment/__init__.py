"""Judging given patterns on transactions."""
