"""The bytes that have a role in delimited text."""

cdef enum:
    TAB = 9
    LF = 10
    CR = 13
    END_OF_DOS_FILE = 26
    SPACE = 32
    QUOTE = 34
