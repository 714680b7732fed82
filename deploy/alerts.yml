# docs/operations.md says what to do about each. The master's gauges are taken by job, so that a takeover restarts
# no alert's clock.
groups:
  - name: rmbus
    rules:
      # A head that is down exports nothing, so `up` stands in for it.
      - alert: RmbusNoMaster
        expr: (sum by (job) (rmbus_role{role="master"}) or 0 * sum by (job) (up{job="rmbus"})) < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No head is the master, so nothing is granted."

      - alert: RmbusNoBackup
        expr: max by (job) (rmbus_backups) < 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The master has no backup."

      - alert: RmbusHeadDown
        expr: up{job="rmbus"} == 0 or rmbus_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The head at {{ $labels.instance }} is down or not ready."

      - alert: RmbusHeadProblem
        expr: rmbus_head_problem > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The head at {{ $labels.instance }} has a problem with its {{ $labels.kind }}."

      - alert: RmbusJournalLag
        expr: max by (job) (rmbus_journal_lag_records) > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A backup is {{ $value }} records behind the journal."

      - alert: RmbusSlowCommits
        expr: histogram_quantile(0.9, sum by (job, le) (rate(rmbus_commit_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the journal's records take more than 0.5 s to come back."

      - alert: RmbusNodesLost
        expr: max by (job) (rmbus_nodes{status="lost"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Lost nodes: {{ $value }}."

      - alert: RmbusNodesUnhealthy
        expr: max by (job) (rmbus_nodes{status="unhealthy"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Unhealthy nodes, which get no work: {{ $value }}."

      # Work that only a configured limit holds back is not starving.
      - alert: RmbusWorkStarving
        expr: max by (job) (rmbus_longest_wait_seconds{reason!~"class_cap|user_cap|allotment"}) > 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Work that arrived {{ $value | humanizeDuration }} ago holds nothing."

      # One sender that is refused every minute is enough. A person's slip is not.
      - alert: RmbusInputRefused
        expr: |
          sum by (job, route, outcome) (
            rate(rmbus_messages_total{outcome=~"not_authorized|unrecognized|invalid|too_large"}[5m])
          ) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Input on rmbus.{{ $labels.route }} keeps being refused as {{ $labels.outcome }}."

      - alert: RmbusOrchestratorSilent
        expr: max by (job) (rmbus_orchestrators{status="silent"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Silent orchestrators, which keep their room: {{ $value }}."

      - alert: RmbusRulesFileBad
        expr: max by (job) (rmbus_rules_file_bad) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The master can't use the file of submission rules."

      - alert: RmbusConfigFileDiffers
        expr: rmbus_config_file_differs > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The file of the head at {{ $labels.instance }} is not the cluster's configuration."

      - alert: RmbusInternalErrors
        expr: increase(rmbus_errors_total{place!="checkpoint"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The head at {{ $labels.instance }} had an unexpected failure in a {{ $labels.place }}."
