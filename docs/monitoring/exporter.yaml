# Calls snowflake_doctor() from the SQL exporter. operations.md, one folder up, has the set-up.
jobs:
  - name: pg_snowflake
    interval: 30s
    connections:  # one for each database that has the extension
      - postgres://prometheus:change-me@localhost:5432/shop?sslmode=disable&connect_timeout=10
    queries:
      # The exporter keeps its last result when a call fails. So there is always a row with the
      # severity "none", and every value is the time of the call.
      - name: pg_snowflake_doctor
        help: When snowflake_doctor() last gave this row
        labels: [severity, object, problem]
        values: [called_at]
        query: |
          WITH found AS (
              SELECT DISTINCT replace(severity, 'error', 'critical') AS severity, object,
                  split_part(problem, ':', 1) AS problem
              FROM snowflake_doctor()
          ), numbered AS (
              SELECT *, row_number() OVER (PARTITION BY problem ORDER BY severity, object)
              FROM found
          )
          SELECT *, date_part('epoch', now()) AS called_at FROM (
              SELECT severity, object, problem FROM numbered WHERE row_number <= 20
              UNION ALL VALUES ('none', '', '')
          ) shown
