# The records that the tree kernels share. rulewood._trees.growing mirrors those that reach Python.

# Histograms count in integers where no row has a weight.
ctypedef fused stat_t:
    int32_t
    double


# A row travels with its target, so that a node reads its targets in sequence.
cdef struct Row:
    int32_t index
    int32_t label
    double value  # the weight in classification, the target in regression


# The rows that reach a node.
cdef struct Slice:
    int32_t node  # -1 until there is one
    int64_t count
    Row *rows
    Row *spare  # as much room again, to partition them into
    # C4.5's rows with a missing value, which are still to be added at this share of their weight.
    const Row *shared
    int64_t n_shared
    double share
    Row *owned  # memory to free once these rows have been dealt with


cdef struct Column:
    int64_t offset  # where its bins start in a histogram; -1 if it is always scanned from the rows
    int32_t n_values  # also the bin of a missing value
    int32_t numeric
    int32_t in_mean  # whether it counts towards C4.5's mean gain


cdef struct Settings:
    bint regression
    bint counted  # statistics are int32
    bint subtracts  # weights are whole, so one histogram less another leaves exact zeros
    bint c45
    bint shares_missing  # some rows will go down every branch, in proportion
    bint by_ratio
    bint groups
    bint binary  # every split is two-way
    bint charged  # a two-way split of classes pays for the bits that name it
    int32_t width  # statistics in a bin: one a class, or weight, sum and sum of squares
    int64_t max_depth
    double min_leaf
    double min_split
    double min_cv
    double column_share  # of the columns, that a node tries first
    int64_t seed  # for choosing those


cdef struct Node:
    double weight
    double impurity  # entropy or standard deviation
    double summary  # the weight of the heaviest class, or the mean
    int64_t cells_start
    int64_t routes_start
    int64_t scores_start
    int32_t n_cells
    int32_t n_routes  # 0 in a leaf
    int32_t n_scores
    int32_t column
    int32_t low  # the last bin at or below a numeric cut
    int32_t high  # the first bin above it that holds a row
    int32_t tentative  # whether its split did not pay for itself, and was made only to look ahead


cdef struct Cell:
    double weight
    int32_t label


cdef struct Route:
    int32_t key
    int32_t branch
    int32_t child


cdef struct Score:
    double score
    int32_t column
    uint16_t low
    uint16_t high
