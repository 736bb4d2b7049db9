folder=${job%.*}.scaling-$SLURM_JOB_ID
mkdir -p -- "$folder" || exit

run_on() {
    local ranks=$1 output=$2 per_node=$SLURM_NTASKS_PER_NODE
    "${srun[@]}" --ntasks="$ranks" --nodes=$(((ranks + per_node - 1) / per_node)) \
        --ntasks-per-node=$((ranks < per_node ? ranks : per_node)) \
        "${hpcsuite[@]}" run "$job" "${options[@]}" --output="$output"
}

# A run that is not counted compiles the kernels, builds any index, and brings the inputs into the caches.
run_on "${series[-1]}" "$folder/warm-up.h5" || exit
rm -f -- "$folder"/warm-up.*

results=()
for ranks in "${series[@]}"; do
    results+=("$folder/ranks-$ranks.h5")
    run_on "$ranks" "${results[-1]}" || exit
done
"${hpcsuite[@]}" scale "${results[@]}"
