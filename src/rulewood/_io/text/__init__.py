"""Delimited text and sheets, whose cells arrive as text."""
