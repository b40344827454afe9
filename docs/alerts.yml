groups:
  - name: onceward
    rules:
      - alert: OncewardNeedsAPerson
        expr: max by (store, state, obstacle) (onceward_operations_needing_attention) > 0
        for: 10m
        annotations:
          summary: Operations need a person. Run `onceward summary`.

      - alert: OncewardOperationInDoubt
        expr: max by (store) (onceward_oldest_open_operation_age_seconds) > 15 * 60
        for: 1m
        annotations:
          summary: An operation has been open for 15 minutes. Run `onceward list`.

      - alert: OncewardOutboxStalled
        expr: >
          max by (store) (onceward_outbox_lag_seconds) > 5 * 60
          or max by (store) (onceward_outbox_rows_needing_attention) > 0
        for: 5m
        annotations:
          summary: Rows wait for a worker, a provider or a person. Run `onceward summary`.

      # A series that is new has no increase yet.
      - alert: OncewardRowsExpired
        expr: >
          sum by (origin) (
            increase(onceward_calls_total{trigger="outbox", outcome="not_applied", error="Expired"}[15m]) > 0
            or (onceward_calls_total{trigger="outbox", outcome="not_applied", error="Expired"}
                unless onceward_calls_total offset 15m))
        annotations:
          summary: Rows ran out of time unsent. Run `onceward list --state not_applied`.

      - alert: OncewardGaugesStale
        expr: >
          time() - max by (store, source) (max_over_time(onceward_gauges_refreshed_timestamp_seconds[1d])) > 2 * 60
          or absent(onceward_gauges_refreshed_timestamp_seconds)
          or (max by (store) (onceward_journal_lacks_outbox) == 1 unless on () onceward_outbox_rows)
        for: 3m
        annotations:
          summary: Gauges are missing or stand still, so the other alerts are blind.
