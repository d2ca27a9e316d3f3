# Sizes that choose between ways of growing the same tree. They are estimates, checked on bench/workloads/trees.py.

cdef enum:
    # A histogram's fixed cost, to clear, subtract and read it, is repaid at this many entries for each cell
    # of the node's rows.
    ENTRIES_PER_CELL = 4
    # With more classes than this for each row, a table of bins by classes would be nearly all zeros.
    TABLE_CELLS_PER_ROW = 8
    MOST_LOGARITHMS = 65536

    # A deep node's rows are scattered, and a loop must ask for them this far ahead.
    AHEAD = 24
    # A histogram past the first-level cache is filled a GROUP of columns at a time, given enough rows.
    CACHED_BYTES = 49152
    GROUP = 4
    LEAST_BLOCK_ROWS = 768
    BLOCK_ROWS = 3072
    PANEL_COLUMNS = 32

    # The rows of a smaller node are still in cache, and lie too far apart in a column to share its lines.
    LEAST_COLUMN_ROWS = 1024
    PARTITION_ROWS = 1024
    # Merging the shared rows that are alike costs about as much as sending them down this many branches.
    BRANCHES_TO_MERGE = 16
    # The shared rows of a column with too many values for a histogram are summed in this many blocks of them.
    BLOCKS = 256
    MOST_BLOCK_CELLS = 1 << 22

    # Lanes visit empty bins too, so with fewer rows than this a scan of one column at a time is faster.
    LEAST_LANE_ROWS = 24
    # A column of fewer bins would idle beside the others.
    LEAST_LANE_BINS = 32
