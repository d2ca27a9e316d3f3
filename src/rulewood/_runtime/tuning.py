"""The thresholds that choose between ways of getting the same answer, each with how it was measured."""

# The command line

# Past these sizes a log is indexed in a temporary file. Estimates: either is about ten million rows.
LARGE_TEXT_BYTES = 256 << 20
LARGE_PACKED_BYTES = 32 << 20  # Parquet, or compressed text

# Logs

# Above this, a log's first batch tells which columns cannot be context, and its rows are counted for the bar.
# An estimate: reading a batch twice then costs a tenth at most.
LARGE_LOG_BYTES = 8 << 20
# Rows are scattered on disk, and gathered again, about this many bytes at a time. An estimate.
SPILL_PART_BYTES = 12 << 20
# The least size of a temporary file, whose room comes free once all of it is indexed. An estimate.
SPILL_FILE_BYTES = 128 << 20
# The disk that `out` takes at its peak, per byte of the log's first batch as stored. Estimates.
DISK_IN_ORDER = 1.4
DISK_SHUFFLED = 1.3
