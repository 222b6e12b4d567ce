spec:
  completionMode: Indexed
  completions: {shards}
  parallelism: {shards}
  # A shard is never tried again, and one that fails leaves the others running.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: {deadline}
  template:
    spec:
      restartPolicy: Never
{pod}
