"""The read mapper's accuracy beside bwa mem, and its speed beside bwa mem and minimap2.

Times are of whole commands, with the index on disk and the output in a file. A peer runs once.
$HPCSUITE_BENCHMARK_CACHE names a folder that keeps simulated inputs, indexes and bwa's answers between runs.
$HPCSUITE_BENCHMARK_LONG_READS lowers the number of 1000 nt reads in `accuracy`, over which bwa takes minutes.
"""

from scripts.benchmarks import map_accuracy, map_human, map_speed, map_variants

CASES = {
    "accuracy": map_accuracy.slice_of_chromosome_20,
    "accuracy_chr20": lambda bench: map_accuracy.whole_genome(bench, "chr20"),
    "accuracy_bacterium": lambda bench: map_accuracy.whole_genome(bench, "O395"),
    "real": map_accuracy.real_reads,
    "variants": map_variants.variants,
    "pairs": map_speed.pairs,
    "na12878": map_speed.na12878,
    "stages": map_speed.stages,
    "long": map_speed.long_reads,
    "human": map_human.human_size,
    "huge": map_speed.huge_genome,
}
