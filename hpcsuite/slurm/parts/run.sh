"${srun[@]}" "${hpcsuite[@]}" run "$job" "${options[@]}" &
step=$!
[ -n "$time_is_up" ] || wait "$step"  # the signal ends this wait
if [ -n "$time_is_up" ]; then
    # The ranks save and stop. Finished work survives a kill too, should they take too long.
    kill -USR1 "$step" 2>/dev/null
    for _ in {1..90}; do kill -0 "$step" 2>/dev/null && sleep 1; done
    kill "$step" 2>/dev/null
fi
wait "$step"
status=$?

# Not by hpcsuite's code 75: srun reports another if it kills a rank that is slow to exit.
if [ -n "$time_is_up" ] && [ "$status" -ne 0 ]; then
    if [ "${SLURM_RESTART_COUNT:-0}" -ge 20 ]; then
        echo "Not requeued after 20 restarts. Submit the script again to go on from the saved work." >&2
    elif [ -n "${SLURM_ARRAY_JOB_ID:-}" ]; then
        scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"  # a bare number may mean the whole array
    else
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$status"
