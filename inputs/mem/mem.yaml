# Maximal exact matches between two small genomes, one rearranged
workload: mem
reference: reference.fa.gz
queries: contigs.fa.gz       # FASTA or FASTQ; or a list of files
min_length: 20
matches: all                 # or unique_in_reference, unique
strands: both                # or forward, reverse
