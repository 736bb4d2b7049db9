# Simulated read pairs, mapped to a small genome with repeats
workload: map
reference: genome.fa.gz
reads: [reads_1.fq.gz, reads_2.fq.gz]   # or one file; with `interleaved: true` it holds pairs
read_group: '@RG\tID:example\tSM:simulated'
# alignments: map.bam                   # .sam or .bam; by default SAM, beside the result
