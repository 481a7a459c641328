# Prometheus alert rules. They expect the workers to be scraped as the job `ctxstream`.
groups:
  - name: ctxstream-service
    rules:
      - alert: CtxstreamWorkerDown
        expr: up{job="ctxstream"} == 0 or absent(up{job="ctxstream"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} cannot be scraped."
      - alert: CtxstreamWorkerNotReady
        expr: ctxstream_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} is not ready. Its /readyz says why."
      - alert: CtxstreamPartitionWithoutOwner
        expr: max(ctxstream_partitions) > (count(count by (partition) (ctxstream_lag_records)) or vector(0))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some conversations have no worker."
      - alert: CtxstreamLagging
        expr: max by (partition) (ctxstream_lag_records) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partition {{ $labels.partition }} is {{ $value }} records behind. Add workers."
      - alert: CtxstreamSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(ctxstream_event_delay_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One message in 100 waits more than a second for its commit."
      - alert: CtxstreamServerErrors
        expr: >
          sum(rate(ctxstream_http_request_seconds_count{status=~"5..", route!="/readyz"}[5m]))
          / sum(rate(ctxstream_http_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail."
      - alert: CtxstreamDeadLetters
        expr: sum(increase(ctxstream_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Some events could not be applied. `ctxstream dead-letters` lists them."
      - alert: CtxstreamSummariesFailing
        expr: >
          sum(rate(ctxstream_jobs_total{kind="summary", outcome="failed"}[10m]))
          / sum(rate(ctxstream_jobs_total{kind="summary"}[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts at a summary fail. Contexts are trimmed meanwhile."
      - alert: CtxstreamSummariesWaiting
        expr: max(ctxstream_jobs_waiting) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs wait for a summarizer."

  # A policy is judged only once it has built 100 contexts in the hour.
  - name: ctxstream-policies
    rules:
      - alert: CtxstreamBudgetTooSmall
        expr: >
          sum by (tenant, policy) (increase(ctxstream_policy_trimmed_tokens_total[1h]))
          / sum by (tenant, policy) (increase(ctxstream_policy_history_tokens_total[1h])) > 0.5
          and sum by (tenant, policy) (increase(ctxstream_policy_contexts_total[1h])) >= 100
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.tenant }}/{{ $labels.policy }} trims {{ $value | humanizePercentage }} of history."
      - alert: CtxstreamOverflows
        expr: >
          sum by (tenant, policy) (increase(ctxstream_policy_overflows_total[1h]))
          / sum by (tenant, policy) (increase(ctxstream_policy_contexts_total[1h])) > 0.05
          and sum by (tenant, policy) (increase(ctxstream_policy_contexts_total[1h])) >= 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }}/{{ $labels.policy }} often gets input that exceeds its budget."
      - alert: CtxstreamRefusals
        expr: >
          sum by (tenant, policy) (increase(ctxstream_policy_refusals_total[1h]))
          / sum by (tenant, policy) (increase(ctxstream_policy_contexts_total[1h])) > 0.05
          and sum by (tenant, policy) (increase(ctxstream_policy_contexts_total[1h])) >= 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The model refuses {{ $value | humanizePercentage }} of the contexts of {{ $labels.tenant }}/{{ $labels.policy }}."
