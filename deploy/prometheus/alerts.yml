# Alert rules for hookgate. docs/runbook.md says what to do about each.
# Every console reports the same figures, so each rule takes the maximum over them.
groups:
  - name: hookgate
    rules:
      - alert: HookgateUnobserved
        expr: absent(hookgate_redis_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No console is being scraped, so no other hookgate alert can fire.

      - alert: HookgateCannotStore
        expr: max(hookgate_redis_up) == 0 or max(hookgate_can_store) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis cannot store events, so senders are getting 503.

      - alert: HookgateRedisNearlyFull
        expr: max(hookgate_redis_memory_used_bytes / (hookgate_redis_memory_limit_bytes > 0)) > 0.9
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis is {{ $value | humanizePercentage }} full.

      - alert: HookgateNoWorkers
        expr: max(hookgate_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running. Events are stored, and wait.

      - alert: HookgateBacklogAgeing
        expr: >-
          max by (source) (hookgate_backlog_age_seconds) > 300
          unless max by (source) (hookgate_paused) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An event of {{ $labels.source }} has waited {{ $value | humanizeDuration }}.

      - alert: HookgateLeftPaused
        expr: max by (source) (hookgate_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The source {{ $labels.source }} has been paused for an hour.

      - alert: HookgateNeedsAttention
        # The kinds of problem that have no rule of their own.
        expr: >-
          max by (kind) (hookgate_problems{kind=~"archive|full|dropped|ingress|outdated|suspended|unserved|destination|failing"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A problem of the kind {{ $labels.kind }}. `hookgate stats` gives its cause and remedy.

      - alert: HookgateDeadLetters
        expr: max by (source) (hookgate_events{status="dead"}) > 0
        labels: {severity: warning}
        annotations:
          summary: Dead letters of {{ $labels.source }} await review ({{ $value }}).

      - alert: HookgateRejections
        expr: max by (source, reason) (increase(hookgate_rejections_total{source!=""}[1h])) >= 10
        labels: {severity: warning}
        annotations:
          summary: Requests to {{ $labels.source }} are being rejected for {{ $labels.reason }}.

      - alert: HookgateSlowAcknowledgements
        # Slack, Discord and Zoom give up after 3 seconds.
        expr: >-
          histogram_quantile(0.99, max by (source, le) (rate(hookgate_ack_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replies to {{ $labels.source }} take over a second at the 99th percentile.

      - alert: HookgateCatchUpFailing
        expr: max by (source) (hookgate_catch_up_ok) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Catch-up for {{ $labels.source }} is failing, so missed events may stay missed.
