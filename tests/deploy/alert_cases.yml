# For `promtool test rules`. Each case shows its alert quiet, and then firing.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a takeover is no alarm, and two backups are
    interval: 1m
    input_series:
      - {series: 'rmbus_role{job="rmbus", instance="h1", role="master"}', values: 1 1 0x10}
      - {series: 'rmbus_role{job="rmbus", instance="h2", role="master"}', values: 0 0 1x3 0x6}
      - {series: 'up{job="rmbus", instance="h1"}', values: 1x12}
    alert_rule_test:
      - {alertname: RmbusNoMaster, eval_time: 5m}
      - alertname: RmbusNoMaster
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: critical}
            exp_annotations: {summary: "No head is the master, so nothing is granted."}

  - name: every head is down
    interval: 1m
    input_series:
      - {series: 'up{job="rmbus", instance="h1"}', values: 0x5}
    alert_rule_test:
      - {alertname: RmbusNoMaster, eval_time: 0m}
      - alertname: RmbusNoMaster
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: critical}
            exp_annotations: {summary: "No head is the master, so nothing is granted."}

  - name: the only backup goes
    interval: 1m
    input_series:
      - {series: 'rmbus_backups{job="rmbus", instance="h1"}', values: 1x4 0x20}
    alert_rule_test:
      - {alertname: RmbusNoBackup, eval_time: 15m}
      - alertname: RmbusNoBackup
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "The master has no backup."}

  - name: a head can't be scraped
    interval: 1m
    input_series:
      - {series: 'up{job="rmbus", instance="h1"}', values: 1x10}
      - {series: 'rmbus_ready{job="rmbus", instance="h1"}', values: 1x10}
      - {series: 'up{job="rmbus", instance="h2"}', values: 1 0x9}
    alert_rule_test:
      - {alertname: RmbusHeadDown, eval_time: 3m}
      - alertname: RmbusHeadDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning, instance: h2}
            exp_annotations: {summary: "The head at h2 is down or not ready."}

  - name: a head is not ready
    interval: 1m
    input_series:
      - {series: 'up{job="rmbus", instance="h1"}', values: 1x10}
      - {series: 'rmbus_ready{job="rmbus", instance="h1"}', values: 1 0x9}
    alert_rule_test:
      - {alertname: RmbusHeadDown, eval_time: 3m}
      - alertname: RmbusHeadDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning, instance: h1}
            exp_annotations: {summary: "The head at h1 is down or not ready."}

  - name: a backup catches up once, and then doesn't
    interval: 1m
    input_series:
      - {series: 'rmbus_journal_lag_records{job="rmbus", instance="h1"}', values: 0 5000 3 2 4000x5}
    alert_rule_test:
      - {alertname: RmbusJournalLag, eval_time: 3m}
      - alertname: RmbusJournalLag
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "A backup is 4000 records behind the journal."}

  - name: commits slow down
    interval: 1m
    input_series:
      - {series: 'rmbus_commit_seconds_bucket{job="rmbus", instance="h1", le="0.5"}', values: 0+60x10 600x15}
      - {series: 'rmbus_commit_seconds_bucket{job="rmbus", instance="h1", le="2.5"}', values: 0+60x26}
      - {series: 'rmbus_commit_seconds_bucket{job="rmbus", instance="h1", le="+Inf"}', values: 0+60x26}
    alert_rule_test:
      - {alertname: RmbusSlowCommits, eval_time: 10m}
      - alertname: RmbusSlowCommits
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "Over a tenth of the journal's records take more than 0.5 s to come back."}

  - name: nodes stay lost through a takeover
    interval: 1m
    input_series:
      - {series: 'rmbus_nodes{job="rmbus", instance="h1", status="lost"}', values: 0 2x2 stale}
      - {series: 'rmbus_nodes{job="rmbus", instance="h2", status="lost"}', values: _x4 2x5}
    alert_rule_test:
      - {alertname: RmbusNodesLost, eval_time: 4m}
      - alertname: RmbusNodesLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "Lost nodes: 2."}

  - name: work waits for its share, and older work for its user's cap
    interval: 1m
    input_series:
      - {series: 'rmbus_longest_wait_seconds{job="rmbus", instance="h1", reason="fair_share"}', values: 0+60x120}
      - {series: 'rmbus_longest_wait_seconds{job="rmbus", instance="h1", reason="user_cap"}', values: 9000+60x120}
    alert_rule_test:
      - {alertname: RmbusWorkStarving, eval_time: 80m}
      - alertname: RmbusWorkStarving
        eval_time: 2h
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "Work that arrived 2h 0m 0s ago holds nothing."}

  - name: one slip passes, and a steady sender doesn't
    interval: 1m
    input_series:
      - {series: 'rmbus_messages_total{job="rmbus", instance="h1", route="apps", outcome="invalid"}', values: 0 3x40}
      - {series: 'rmbus_messages_total{job="rmbus", instance="h1", route="apps", outcome="not_found"}', values: 0+60x40}
      - {series: 'rmbus_messages_total{job="rmbus", instance="h1", route="agents", outcome="not_authorized"}', values: 0x15 12+12x25}
    alert_rule_test:
      - {alertname: RmbusInputRefused, eval_time: 14m}
      - alertname: RmbusInputRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning, route: agents, outcome: not_authorized}
            exp_annotations: {summary: "Input on rmbus.agents keeps being refused as not_authorized."}

  - name: an orchestrator stops reporting
    interval: 1m
    input_series:
      - {series: 'rmbus_orchestrators{job="rmbus", instance="h1", status="silent"}', values: 0 1x10}
      - {series: 'rmbus_orchestrators{job="rmbus", instance="h1", status="reporting"}', values: 3x11}
    alert_rule_test:
      - {alertname: RmbusOrchestratorSilent, eval_time: 3m}
      - alertname: RmbusOrchestratorSilent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "Silent orchestrators, which keep their room: 1."}

  - name: the rules file goes bad
    interval: 1m
    input_series:
      - {series: 'rmbus_rules_file_bad{job="rmbus", instance="h1"}', values: 0 0 1x5}
    alert_rule_test:
      - {alertname: RmbusRulesFileBad, eval_time: 3m}
      - alertname: RmbusRulesFileBad
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "The master can't use the file of submission rules."}

  - name: a file is edited and never applied
    interval: 1m
    input_series:
      - {series: 'rmbus_config_file_differs{job="rmbus", instance="h1"}', values: 0 1x70}
    alert_rule_test:
      - {alertname: RmbusConfigFileDiffers, eval_time: 30m}
      - alertname: RmbusConfigFileDiffers
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning, instance: h1}
            exp_annotations: {summary: "The file of the head at h1 is not the cluster's configuration."}

  - name: a cycle fails once
    interval: 1m
    input_series:
      - {series: 'rmbus_errors_total{job="rmbus", instance="h1", place="plan"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: RmbusInternalErrors, eval_time: 4m}
      - alertname: RmbusInternalErrors
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning, instance: h1, place: plan}
            exp_annotations: {summary: "The head at h1 had an unexpected failure in a plan."}

  - name: a head's disk fills, and is cleared
    interval: 1m
    input_series:
      - {series: 'rmbus_head_problem{job="rmbus", instance="h2", kind="checkpoint"}', values: 0 1x4 0x4}
    alert_rule_test:
      - alertname: RmbusHeadProblem
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: critical, instance: h2, kind: checkpoint}
            exp_annotations: {summary: "The head at h2 has a problem with its checkpoint."}
      - {alertname: RmbusHeadProblem, eval_time: 8m}

  - name: a node stays unhealthy
    interval: 1m
    input_series:
      - {series: 'rmbus_nodes{job="rmbus", instance="h1", status="unhealthy"}', values: 0 2x40}
    alert_rule_test:
      - {alertname: RmbusNodesUnhealthy, eval_time: 20m}
      - alertname: RmbusNodesUnhealthy
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: rmbus, severity: warning}
            exp_annotations: {summary: "Unhealthy nodes, which get no work: 2."}
