# Prometheus alert rules for Crossfix. A site is a job.
groups:
  - name: crossfix
    rules:
      - alert: CrossfixNoServer
        expr: max by (job) (up{job=~"crossfix.*"}) unless max by (job) (crossfix_leading) == 1
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "No server of {{ $labels.job }} is at work, so no alarm is raised."
      - alert: CrossfixServerDown
        expr: up{job=~"crossfix.*"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The server at {{ $labels.instance }} does not answer."
      - alert: CrossfixNoStandby
        expr: crossfix_standby_up == 0 and on (job) max by (job) (max_over_time(crossfix_standby_up[1d])) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The server at {{ $labels.instance }} has no standby, and its site had one."
      - alert: CrossfixBrokerDown
        expr: crossfix_broker_up == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "The server at {{ $labels.instance }} has no MQTT broker."
      - alert: CrossfixHistoryFailing
        expr: crossfix_history_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The server at {{ $labels.instance }} cannot write its history."
      - alert: CrossfixNoPositions
        expr: sum by (job) (rate(crossfix_fixes_total[5m])) == 0 and max by (job) (crossfix_tags) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has tags, and has located none of them for ten minutes."
      - alert: CrossfixOutputFailing
        expr: crossfix_output_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.output }} does not take what it is sent."
      - alert: CrossfixDataLost
        expr: >-
          sum by (job, cause) (
            (crossfix_drops_total{cause=~"history_full|alerts_full|telemetry_full|webhook_given_up|internal_error"} > 0)
            unless crossfix_drops_total <= crossfix_drops_total offset 10m
          )
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has lost data: {{ $labels.cause }}."
      - alert: CrossfixAnchorDown
        expr: max by (job, anchor) (crossfix_anchor_up) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Anchor {{ $labels.anchor }} is offline, hears no tags or is not trusted."
      - alert: CrossfixAnchorBehind
        expr: max by (job, anchor) (crossfix_anchor_behind) == 1
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "Anchor {{ $labels.anchor }} runs an older release than the server."
      - alert: CrossfixOverloaded
        expr: crossfix_tag_limit_hertz < Inf
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} is overloaded, and keeps {{ $value | humanize }} packets a second of each tag."
      - alert: CrossfixFixesSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(crossfix_fix_latency_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One fix in a hundred takes over a second in {{ $labels.job }}."
