# For `promtool test rules`. Time starts at 0, and each series has a sample a minute.
rule_files: [../../docs/alerts.yml]

tests:
  - name: an operation that stays open rings once, however many processes see it
    interval: 1m
    input_series:
      - series: onceward_oldest_open_operation_age_seconds{store="payments", instance="a"}
        values: 0+60x20 0x5
      - series: onceward_oldest_open_operation_age_seconds{store="payments", instance="b"}
        values: 0+60x20 0x5
      - series: onceward_oldest_open_operation_age_seconds{store="mail", instance="a"}
        values: 30x26
    alert_rule_test:
      - { eval_time: 15m, alertname: OncewardOperationInDoubt, exp_alerts: [] }
      - eval_time: 17m
        alertname: OncewardOperationInDoubt
        exp_alerts:
          - exp_labels: { store: payments }
            exp_annotations:
              summary: An operation has been open for 15 minutes. Run `onceward list`.
      - { eval_time: 22m, alertname: OncewardOperationInDoubt, exp_alerts: [] }

  - name: lag and stuck rows ring, and a handler that fails once does not
    interval: 1m
    input_series:
      - { series: 'onceward_outbox_lag_seconds{store="no_worker"}', values: 0+60x12 }
      - { series: 'onceward_outbox_lag_seconds{store="busy"}', values: 20x12 }
      - { series: 'onceward_outbox_rows_needing_attention{store="busy"}', values: 0x10 1 1 }
      - { series: 'onceward_outbox_rows_needing_attention{store="stuck"}', values: 0x5 1x7 }
    alert_rule_test:
      - { eval_time: 10m, alertname: OncewardOutboxStalled, exp_alerts: [] }
      - eval_time: 12m
        alertname: OncewardOutboxStalled
        exp_alerts:
          - exp_labels: { store: no_worker }
            exp_annotations: &stalled
              summary: Rows wait for a worker, a provider or a person. Run `onceward summary`.
          - exp_labels: { store: stuck }
            exp_annotations: *stalled

  - name: gauges that stand still ring, unless another process refreshes them
    interval: 1m
    input_series:
      - series: onceward_gauges_refreshed_timestamp_seconds{store="shop", source="journal"}
        values: 0+60x4 240x8
      - series: onceward_gauges_refreshed_timestamp_seconds{store="shop", source="outbox", instance="a"}
        values: 0x13
      - series: onceward_gauges_refreshed_timestamp_seconds{store="shop", source="outbox", instance="b"}
        values: 0+60x13
    alert_rule_test:
      - { eval_time: 9m, alertname: OncewardGaugesStale, exp_alerts: [] }
      - eval_time: 10m
        alertname: OncewardGaugesStale
        exp_alerts:
          - exp_labels: { store: shop, source: journal }
            exp_annotations: &stale
              summary: Gauges are missing or stand still, so the other alerts are blind.

  - name: gauges that nobody reports ring
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: OncewardGaugesStale
        exp_alerts:
          - exp_annotations: *stale

  - name: a store whose gauges vanish rings, though another still reports
    interval: 1m
    input_series:
      - { series: 'onceward_gauges_refreshed_timestamp_seconds{store="gone", source="outbox"}', values: 0 60 stale }
      - { series: 'onceward_gauges_refreshed_timestamp_seconds{store="shop", source="outbox"}', values: 0+60x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: OncewardGaugesStale
        exp_alerts:
          - { exp_labels: { store: gone, source: outbox }, exp_annotations: *stale }

  - name: an outbox that nobody reports rings, until someone does
    interval: 1m
    input_series:
      - { series: 'onceward_gauges_refreshed_timestamp_seconds{store="shop", source="journal"}', values: 0+60x12 }
      - { series: 'onceward_journal_lacks_outbox{store="shop"}', values: 1x12 }
      - { series: 'onceward_outbox_rows{store="app"}', values: _x10 0 0 0 }
    alert_rule_test:
      - eval_time: 5m
        alertname: OncewardGaugesStale
        exp_alerts:
          - { exp_labels: { store: shop }, exp_annotations: *stale }
      - { eval_time: 12m, alertname: OncewardGaugesStale, exp_alerts: [] }

  - name: what needs a person rings with its state and obstacle, unless a look-up settles it soon
    interval: 1m
    input_series:
      - series: onceward_operations_needing_attention{store="shop", state="stuck", obstacle="expired"}
        values: 2x12
      - series: onceward_operations_needing_attention{store="shop", state="stuck", obstacle="not_repeatable"}
        values: 1x6 0x6
    alert_rule_test:
      - eval_time: 11m
        alertname: OncewardNeedsAPerson
        exp_alerts:
          - exp_labels: { store: shop, state: stuck, obstacle: expired }
            exp_annotations: { summary: Operations need a person. Run `onceward summary`. }

  - name: the first row that expires rings, and so does a later one
    interval: 1m
    input_series:
      - series: onceward_calls_total{origin="a", trigger="outbox", outcome="not_applied", error="Expired"}
        values: _x20 1x30 2x5
    alert_rule_test:
      - { eval_time: 19m, alertname: OncewardRowsExpired, exp_alerts: [] }
      - eval_time: 22m
        alertname: OncewardRowsExpired
        exp_alerts: &expired
          - exp_labels: { origin: a }
            exp_annotations:
              summary: Rows ran out of time unsent. Run `onceward list --state not_applied`.
      - { eval_time: 45m, alertname: OncewardRowsExpired, exp_alerts: [] }
      - { eval_time: 54m, alertname: OncewardRowsExpired, exp_alerts: *expired }
