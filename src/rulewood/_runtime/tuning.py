"""The thresholds that choose between ways of getting the same answer, each with how it was measured."""

# The command line

# Past these sizes a log is indexed in a temporary file. Estimates: either is about ten million rows.
LARGE_TEXT_BYTES = 256 << 20
LARGE_PACKED_BYTES = 32 << 20  # Parquet, or compressed text
