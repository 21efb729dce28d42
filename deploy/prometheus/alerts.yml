# No rule reads total regret: it falls during an incident, which hurts a fixed model more than a
# learner. docs/monitoring.md says what to do about each alert.
groups:
  - name: ocostream-model
    rules:
      - alert: OcostreamWorseThanConstant
        expr: ocostream_loss_lapse > 1.1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} does worse than a constant on shard {{ $labels.shard }}"

      - alert: OcostreamFeatureStuck
        expr: ocostream_feature_stuck > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.feature }} has stopped varying in {{ $labels.model }}"

      - alert: OcostreamFeatureShifted
        expr: ocostream_feature_shift > 10
        labels: {severity: page}
        annotations:
          summary: "The mean of {{ $labels.feature }} has moved far in {{ $labels.model }}"

      - alert: OcostreamFeatureEmptied
        expr: ocostream_feature_emptied > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.feature }} has gone missing from events of {{ $labels.model }}"

      - alert: OcostreamFeatureFilled
        expr: ocostream_feature_filled > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feature }} has filled with one value in {{ $labels.model }}"

      - alert: OcostreamPredictionsShifted
        expr: ocostream_served_shift > 20
        labels: {severity: warning}
        annotations:
          summary: "The answers of {{ $labels.model }} have moved far on shard {{ $labels.shard }}"

      - alert: OcostreamLearningStopped
        expr: ocostream_learning_stopped > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} gets events without their target on shard {{ $labels.shard }}"

      - alert: OcostreamOnlyOneClass
        expr: ocostream_only_one_class > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} has learnt only one class; it may need `on_timeout`"

      - alert: OcostreamLossSpike
        expr: ocostream_loss_spike > 5.5
        labels: {severity: warning}
        annotations:
          summary: "The loss of {{ $labels.model }} has jumped on shard {{ $labels.shard }}"

      # 10 points at a target of 90%, and 3 at 99%.
      - alert: OcostreamCoverageOff
        expr: |
          abs(ocostream_window_coverage - ocostream_coverage_target)
            / sqrt(ocostream_coverage_target * (1 - ocostream_coverage_target)) > 0.34
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} misses its coverage on shard {{ $labels.shard }}"

  - name: ocostream-pipeline
    rules:
      - alert: OcostreamRejectingRows
        expr: |
          sum by (model) (rate(ocostream_rejected_total[5m]))
            / (
              sum by (model) (rate(ocostream_rejected_total[5m]))
                + sum by (model) (rate(ocostream_predictions_total[5m]))
            ) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} rejects over 1% of its input"

      - alert: OcostreamLagging
        expr: max by (model, shard) (ocostream_consumer_lag) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is far behind on shard {{ $labels.shard }}"

      # An idle input commits nothing either, so this needs messages to be waiting.
      - alert: OcostreamNotCommitting
        expr: |
          (time() - ocostream_last_commit_timestamp_seconds)
            * sgn(ocostream_consumer_lag) > 120
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} has input but commits nothing on shard {{ $labels.shard }}"

      - alert: OcostreamPendingNearCap
        expr: ocostream_join_events / ocostream_join_capacity > 0.9 or ocostream_join_admitted_share < 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is close to max_pending on shard {{ $labels.shard }}"

      # New keys are rejected from 80%, and learning stops at 100%.
      - alert: OcostreamMemoryNearCap
        expr: ocostream_model_bytes / ocostream_model_capacity_bytes > 0.7
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is close to max_megabytes on shard {{ $labels.shard }}"

      - alert: OcostreamMemoryFull
        expr: ocostream_model_bytes / ocostream_model_capacity_bytes > 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} has no room to learn on shard {{ $labels.shard }}"

      - alert: OcostreamLabelsMissing
        expr: ocostream_labels_missing > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} gets far fewer labels than it should on shard {{ $labels.shard }}"

      # It keeps its place in the group, so no other worker takes its shards. Between two failures
      # it may be ready for a moment, which the average forgives.
      - alert: OcostreamWorkerStuck
        expr: |
          (
            avg_over_time(ocostream_ready[2m])
              and on (model) max by (model) (ocostream_ready) == 1
          ) < 0.5
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "The worker {{ $labels.instance }} of {{ $labels.model }} cannot work"

      # A worker that has gone exports nothing, so its last hour stands in for it.
      - alert: OcostreamDown
        expr: |
          (
            max by (model) (ocostream_ready)
              or 0 * max by (model) (max_over_time(ocostream_ready[1h]))
          ) < 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No worker of {{ $labels.model }} is ready"

      # Long enough for a rolling restart, in which two configs run side by side.
      - alert: OcostreamConfigsDiffer
        expr: count by (model) (count by (model, fingerprint) (ocostream_config_info)) > 1
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "The workers of {{ $labels.model }} run different configs"

      # A worker sees only its own shards, and a scorer sees them all.
      - alert: OcostreamKeysSplit
        expr: max by (model) (ocostream_api_split_keys or ocostream_split_keys) > 0
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.model }} came to several shards; `ocostream check` names them"

      - alert: OcostreamScorerStale
        expr: max by (model, instance) (ocostream_api_state_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers for {{ $labels.model }} from an old state"
