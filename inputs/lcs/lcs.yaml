# The relatives of 20 synthetic proteins among 400, by local alignment
# The sequences are random. Each query has four mutated copies in the database, whose names say so.
workload: lcs
queries: queries.fa
database: database.fa    # or a list of files, plain or compressed
top: 10                  # or all
scoring:                 # leave it out to rank by the length of the longest common subsequence
  matrix: BLOSUM62
  gap_open: -11          # a gap of k letters scores gap_open + k * gap_extend
  gap_extend: -1
  mode: local            # or global, semiglobal, infix
alignments: true
