# Prometheus's alert rules for the rows of snowflake_doctor(), as exporter.yaml exports them.
groups:
  - name: pg_snowflake
    rules:
      # An alert has the severity of its row. It outlasts a check that could not run for a while.
      - alert: SnowflakeNoWorkerId
        expr: sql_pg_snowflake_doctor{problem=~"has no worker id|has the worker id of another node"}
        <<: &row
          for: 1m
          keep_firing_for: 5m
          annotations:
            summary: "{{ $labels.object }} {{ $labels.problem }}"
            description: >-
              For the details and the remedy, call snowflake_doctor() in {{ $labels.database }} on
              {{ $labels.instance }}.
      - alert: SnowflakeWorkerIdDoesNotFit
        expr: sql_pg_snowflake_doctor{problem="has no room for the worker id"}
        <<: *row
      - alert: SnowflakeLeaseEnding
        expr: sql_pg_snowflake_doctor{problem="has a lease that is ending"}
        <<: *row
      - alert: SnowflakeCoordinatorDown
        expr: sql_pg_snowflake_doctor{problem=~"is down|is refused", object=~"coordinator.*"}
        <<: *row
      - alert: SnowflakeStoreDown
        expr: sql_pg_snowflake_doctor{problem=~"is down|is refused", object!~"coordinator.*"}
        <<: *row
      - alert: SnowflakeStoreFilling
        expr: sql_pg_snowflake_doctor{problem="is filling up"}
        <<: *row
      - alert: SnowflakeAheadOfClock
        expr: sql_pg_snowflake_doctor{problem="is ahead of the clock"}
        <<: *row
      - alert: SnowflakeKeyNearLimit
        expr: sql_pg_snowflake_doctor{problem="nears its limit"}
        <<: *row
      - alert: SnowflakeLayoutOutOfTime
        expr: sql_pg_snowflake_doctor{problem=~"runs out|has not begun"}
        <<: *row
      - alert: SnowflakeWaitingForStandbys
        expr: sql_pg_snowflake_doctor{problem=~"waits for standbys|cannot be met"}
        <<: *row
      - alert: SnowflakeNotPreloaded
        expr: sql_pg_snowflake_doctor{problem="lacks pg_snowflake"}
        <<: *row
      - alert: SnowflakeSequenceNotAttached
        expr: sql_pg_snowflake_doctor{problem="has lost its attachment"}
        <<: *row
      - alert: SnowflakeWideningAbandoned
        expr: sql_pg_snowflake_doctor{problem="has an abandoned widening"}
        <<: *row

      # Every row that no rule above has taken.
      - alert: SnowflakeProblem
        expr: |
          sql_pg_snowflake_doctor{severity!="none", problem!="was not checked"}
          unless on (instance, database, object, problem)
          ALERTS{alertname=~"Snowflake.+", alertname!="SnowflakeProblem"}
        <<: *row

      # The doctor cannot check everything, has stopped answering, or has never answered.
      - alert: SnowflakeNotMonitored
        expr: |
          group by (instance, database) (
            sql_pg_snowflake_doctor{problem="was not checked"}
            or changes(sql_pg_snowflake_doctor{severity="none"}[3m]) == 0
            or sql_exporter_last_scrape_failed{sql_job="pg_snowflake"} == 1
            or (up{job="pg_snowflake"} unless on (instance) sql_pg_snowflake_doctor)
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "snowflake_doctor() does not check {{ $labels.instance }} {{ $labels.database }}"
