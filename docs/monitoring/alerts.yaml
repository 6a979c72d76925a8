# Prometheus's alert rules for the metrics of queries.yaml. operations.md, one folder up, says what
# to do about each alert.
groups:
  - name: pg_snowflake
    rules:
      # Every server reports the layout "default", even one that uses only segment sequences. So the
      # "unless" excuses a server on which no worker id is set and no column needs one.
      - alert: SnowflakeNoWorkerId
        expr: |
          pg_snowflake_layout_lacks_worker_id == 1
          unless (
            pg_snowflake_layout_lacks_worker_id{layout="default", worker_source="unset"}
            and on (instance, server)
            sum by (instance, server) (pg_snowflake_keys_needing_worker_id) == 0
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no worker id for layout {{ $labels.layout }}"

      - alert: SnowflakeWorkerIdDoesNotFit
        expr: pg_snowflake_keys_not_fitting_worker_id > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            The worker id of {{ $labels.instance }} does not fit the layout of a key in
            {{ $labels.datname }}

      # A server renews its lease when half of the window is left.
      - alert: SnowflakeLeaseEnding
        expr: pg_snowflake_server_lease_left_seconds < pg_snowflake_server_lease_window_seconds / 4
        labels: {severity: critical}
        annotations:
          summary: "The lease of {{ $labels.instance }} is about to end, or has ended"

      - alert: SnowflakeCoordinatorDown
        expr: pg_snowflake_server_coordinator_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the store that holds its lease"

      # A server does not try the stores of an idle sequence, so it would report an old failure for
      # ever. The "and" asks whether anyone has drawn a value lately, or has tried to.
      - alert: SnowflakeStoreDown
        expr: |
          pg_snowflake_store_up == 0
          and (
            changes(pg_snowflake_store_values_left[15m]) > 0
            or changes(pg_snowflake_store_stalls[15m]) > 0
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot use the store {{ $labels.store }} of {{ $labels.datname }}

      - alert: SnowflakeStoreFilling
        expr: pg_snowflake_server_coordinator_warns == 1 or pg_snowflake_store_warns == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A store of {{ $labels.instance }} is running out of space"

      # The lead that a failover gives has passed long before the five minutes have.
      - alert: SnowflakeAheadOfClock
        expr: |
          pg_snowflake_server_too_far_ahead == 1
          or max without (layout, worker_source) (pg_snowflake_layout_lead_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The IDs of {{ $labels.instance }} are ahead of its clock"

      - alert: SnowflakeKeyNearLimit
        expr: pg_snowflake_key_used_ratio > 0.8
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.key }} in {{ $labels.datname }} has used {{ $value | humanizePercentage }} of
            what {{ $labels.limited_by }} holds

      - alert: SnowflakeLayoutOutOfTime
        expr: |
          pg_snowflake_layout_time_left_seconds < 2 * 365 * 86400
          or pg_snowflake_layout_age_seconds < 0
        labels: {severity: warning}
        annotations:
          summary: "Layout {{ $labels.layout }} runs out within two years, or has not begun"

      - alert: SnowflakeWaitingForStandbys
        expr: pg_snowflake_segments_standby_waiters > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Draws in {{ $labels.datname }} on {{ $labels.instance }} wait for standbys"

      - alert: SnowflakeNotPreloaded
        expr: pg_snowflake_keys_not_served > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has bound sequences, but does not preload pg_snowflake"

      - alert: SnowflakeSequenceNotAttached
        expr: pg_snowflake_keys_not_attached > 0
        labels: {severity: critical}
        annotations:
          summary: "A sequence in {{ $labels.datname }} has lost its attachment to a store"

      # A query that fails gives no samples, and the alerts above would then stay silent.
      - alert: SnowflakeNotMonitored
        expr: |
          pg_snowflake_extension_installed unless (
            pg_snowflake_segments_cached and pg_snowflake_keys_needing_worker_id
            and on (instance, server) pg_snowflake_server_too_far_ahead
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The queries fail in {{ $labels.datname }} on {{ $labels.instance }}"
