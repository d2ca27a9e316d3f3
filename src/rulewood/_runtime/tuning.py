"""The thresholds that choose between ways of getting the same answer, each with how it was measured."""

# Reading

# Columns of up to this many rows are typed end to end, in stacks of this many cells. Estimates: a call into
# Arrow costs about as much as a thousand cells, and a stack should stay in the cache.
SHORT_COLUMN_ROWS, STACK_CELLS = 1 << 12, 1 << 16
# A batch's odd spellings are remembered if they are this few. An estimate: looking up so many in Python
# costs less than the millisecond or more in which Arrow compiles the regular expressions again.
REMEMBERED_SPELLINGS = 200

# The command line

# Past these sizes a log is indexed in a temporary file. Estimates: either is about ten million rows.
LARGE_TEXT_BYTES = 256 << 20
LARGE_PACKED_BYTES = 32 << 20  # Parquet, or compressed text

# Trees. Estimates; the kernels' own are in _kernels/trees/grower/tuning.pxi.

BINNING_TASK_CELLS = 1 << 21
# A large node's histogram is summed in tasks of this many rows, and a smaller node than this is one task.
HISTOGRAM_TASK_ROWS = 1 << 16
LEAST_SUBTREE_CELLS = 1 << 16
# A model tree sums cross-products in tasks of this many rows, and copies its columns in tiles of this size.
PRODUCTS_TASK_ROWS = 1 << 15
DESIGN_TILE_CELLS = 1 << 16
# A task predicts this many rows, or fewer if they have more probabilities than this.
PREDICTION_TASK_ROWS, PREDICTION_TASK_CELLS = 1 << 16, 1 << 20

# Logs

# Above this, a log's first batch suggests which columns are no context, and its rows are counted for the bar.
# An estimate: reading a batch twice then costs a tenth at most.
LARGE_LOG_BYTES = 8 << 20
# So many rows of a batch show whether a transaction's rows all repeat a column. An estimate: they hold some
# hundred transactions, and cost a twentieth of the batch.
REPEATS_SAMPLE_ROWS = 1 << 12
# Rows are scattered on disk, and gathered again, about this many bytes at a time. An estimate.
SPILL_PART_BYTES = 12 << 20
# The least size of a temporary file, whose room comes free once all of it is indexed. An estimate.
SPILL_FILE_BYTES = 128 << 20
# The disk that `out` takes at its peak, per byte of spilled rows. 58 million rows of `bench.zipf_log` in
# order gave an index of 240 MB and peaked at 354 MB, of which up to 128 MB do not grow with the log.
DISK_PER_BYTE_SPILLED = 1.4
# Mining. These are estimates, checked on the benchmark's rows for itemsets and rules.

# Itemsets. Below this many entries, a search is first tried on the calling thread.
FEW_ENTRIES_TO_MINE = 50_000
# The search over rows joins the race for closed itemsets from this many items, and up to this many rows.
ROW_SEARCH_LEAST_ITEMS, ROW_SEARCH_MOST_ROWS = 128, 1024
# Racing searches take turns this long. Time is shared by their rates of finding itemsets, up to this ratio.
RACE_TURN_NANOSECONDS, RACE_LEAD = 3e5, 12
# On a cluster: the most entries to bring to the client, and the most candidates to take from one partition.
MOST_POOLED_ENTRIES, MOST_LOCAL_CANDIDATES = 30_000_000, 2_000_000
# At a lower count, chance alone makes most of a partition's candidates.
LEAST_LOCAL_COUNT = 5
APRIORI_CANDIDATES_PER_COUNT = 1_000_000

# Rules. A low `max_results` is first tried on this few itemsets. Past this many, pruning beats splitting.
FEW_ITEMSETS, MANY_ITEMSETS = 1_000_000, 10_000_000
# Where frequent items fill more of the cells, few itemsets are generators, which non-redundant rules need.
DENSE_SHARE = 0.1
# A search over antecedents copies its items' transactions if they fit in this, or counts in passes.
# A pass fills a table of this many cells. Together they keep 100 million rows under 600 MB.
MOST_ROOT_BYTES, CELLS_PER_PASS = 256 << 20, 1 << 24
# Such a pass reads each transaction's items, unless intersecting bitsets reads this many times fewer words.
ENTRIES_PER_WORD = 0.3
# A round of the search starts with few rules, so that its first findings tighten the bounds, and doubles.
FIRST_ROUND_RULES, MOST_ROUND_RULES = 2_000, 100_000
# With so few consequents, counting their pairs first rules out most items of a sparse log.
FEW_CONSEQUENTS = 8

# The best rules. The first pass takes the commonest items, if the rest have this many times their entries.
FIRST_PASS_ITEMS, LONG_TAIL = 100, 1.3
# In baskets this short, reading them is most of a pass, so one pass takes all rules of up to four items.
SHORT_BASKET = 12
# Under several caps, the ranking keeps this many times the places, and as many times more after a failure.
CAP_SLACK = 4
# More candidates than this get a quick bound on their adjusted measures before any gets the exact ones.
FEW_TO_ADJUST = 200
# Equal baskets of this many items have too many subsets to try one by one.
LONG_BASKET = 32
# Negative pairs: the first batch, and the first partners of each item. Both double.
FIRST_PAIRS, FIRST_PARTNERS = 2_000, 8

# The index. Estimates.

BLOCK_NS_PER_ENTRY, PLAN_NS_PER_CODE = 15, 25
SCATTER_TASK_ENTRIES = 1 << 20
CODES_PER_PLAN = 1 << 23

# Counting by group

# Nanoseconds, which choose between a table and a sorted copy. Measured on 10 million rows of Zipf's items.
TABLE_NS_PER_HOLDER = 2
TABLE_NS_PER_CELL = 3  # zeroing, adding up and reading the tables of two threads
SORT_NS_PER_ENTRY = 8
SORT_NS_PER_ROW = 30
# Estimates, each of which bounds memory to a few hundred megabytes.
MOST_TABLE_CELLS = 1 << 26  # of all threads together
MOST_SORTED_ENTRIES = 1 << 26  # a larger index is sorted piece by piece
MOST_BASKET_VALUES_KEPT = 1 << 24

# discover. The costs are from profiles on `bench.zipf_log`; the budget lets triples cost as pairs do.
SCREEN_NS_PER_HOLDER = 12
SCREEN_NS_PER_BASE_AND_BLOCK = 60
SCREEN_NS_PER_ENTRY, SCREEN_LEAST_NS = 10, 1.5e8
PARTNER_CELLS_PER_PASS = 1 << 27  # 512 MB of counters
PARTNER_BLOCKS_AT_ONCE = 24
SAMPLED_HOLDERS = 250_000  # to judge whether a column follows from the basket
SCREEN_STEPS_IN_STRATA = 2e10  # pairs times classes, up to which the screen uses kept columns too

# Segments

# A search looks first at about this many rows, and stops there if it scores this many nats. Estimates: chance
# scores about 0, and the segment is tuned again on all the rows.
SEGMENT_SAMPLE_ROWS = 50_000
SEGMENT_SAMPLE_SCORE = 50
