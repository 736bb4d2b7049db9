#!/bin/bash
# One rank for each GPU. Near the time limit the run saves, is requeued, and goes on.
#
#     sbatch jobs/gpu-nodes.sbatch JOB.yaml [options of hpcsuite run]
#
# Submit from a shell in which hpcsuite and your site's MPI are loaded. Add --account and --partition as needed.
#SBATCH --job-name=hpcsuite
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# pmi2 suits MPICH and its relatives, pmix Open MPI. `srun --mpi=list` shows what the site has.
srun --kill-on-bad-exit --mpi="${SLURM_MPI_TYPE:-pmi2}" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    hpcsuite run --backend gpu "$@"
status=$?

if [ "$status" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
