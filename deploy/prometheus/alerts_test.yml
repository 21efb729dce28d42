# Run with `promtool test rules deploy/prometheus/alerts_test.yml`.
# Where there are two shards, 0 is in trouble and 1 is the nearest case that is not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: clearly worse than a constant pages
    interval: 1m
    input_series:
      - {series: 'ocostream_loss_lapse{model="m",shard="0"}', values: "1.11"}
      - {series: 'ocostream_loss_lapse{model="m",shard="1"}', values: "1.09"}
    alert_rule_test:
      - alertname: OcostreamWorseThanConstant
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0"}
            exp_annotations: {summary: m does worse than a constant on shard 0}

  - name: features and loss spikes
    interval: 1m
    input_series:
      - {series: 'ocostream_feature_stuck{model="m",shard="0",feature="age"}', values: "1"}
      - {series: 'ocostream_feature_stuck{model="m",shard="1",feature="age"}', values: "0"}
      - {series: 'ocostream_feature_shift{model="m",shard="0",feature="price"}', values: "10.1"}
      - {series: 'ocostream_feature_shift{model="m",shard="1",feature="price"}', values: "9.9"}
      - {series: 'ocostream_loss_spike{model="m",shard="0"}', values: "5.6"}
      - {series: 'ocostream_loss_spike{model="m",shard="1"}', values: "5.4"}
    alert_rule_test:
      - alertname: OcostreamFeatureStuck
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0", feature: age}
            exp_annotations: {summary: age has stopped varying in m}
      - alertname: OcostreamFeatureShifted
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0", feature: price}
            exp_annotations: {summary: The mean of price has moved far in m}
      - alertname: OcostreamLossSpike
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0"}
            exp_annotations: {summary: The loss of m has jumped on shard 0}

  - name: what is served needs no label to raise an alert
    interval: 1m
    input_series:
      - {series: 'ocostream_feature_emptied{model="m",shard="0",feature="age"}', values: "1"}
      - {series: 'ocostream_feature_emptied{model="m",shard="1",feature="age"}', values: "0"}
      - {series: 'ocostream_feature_filled{model="m",shard="0",feature="city"}', values: "1"}
      - {series: 'ocostream_feature_filled{model="m",shard="1",feature="city"}', values: "0"}
      - {series: 'ocostream_served_shift{model="m",shard="0"}', values: "20.1"}
      - {series: 'ocostream_served_shift{model="m",shard="1"}', values: "19.9"}
    alert_rule_test:
      - alertname: OcostreamFeatureEmptied
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0", feature: age}
            exp_annotations: {summary: age has gone missing from events of m}
      - alertname: OcostreamFeatureFilled
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0", feature: city}
            exp_annotations: {summary: city has filled with one value in m}
      - alertname: OcostreamPredictionsShifted
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0"}
            exp_annotations: {summary: The answers of m have moved far on shard 0}

  - name: learning nothing, or one class, pages once it lasts
    interval: 1m
    input_series:
      - {series: 'ocostream_learning_stopped{model="m",shard="0"}', values: 0 1x3}
      - {series: 'ocostream_learning_stopped{model="m",shard="1"}', values: 0 1 0 1 1}
      - {series: 'ocostream_only_one_class{model="m",shard="0"}', values: 0 1x3}
      - {series: 'ocostream_only_one_class{model="m",shard="1"}', values: 0 0 0 1 1}
    alert_rule_test:
      - alertname: OcostreamLearningStopped
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0"}
            exp_annotations: {summary: m gets events without their target on shard 0}
      - alertname: OcostreamOnlyOneClass
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0"}
            exp_annotations: {summary: "m has learnt only one class; it may need `on_timeout`"}

  - name: coverage that stays far from its target warns
    interval: 1m
    input_series:
      - {series: 'ocostream_coverage_target{model="m",shard="0"}', values: 0.9x10}
      - {series: 'ocostream_window_coverage{model="m",shard="0"}', values: 0.79x10}
      - {series: 'ocostream_coverage_target{model="m",shard="1"}', values: 0.9x10}
      - {series: 'ocostream_window_coverage{model="m",shard="1"}', values: 0.81x10}
      - {series: 'ocostream_coverage_target{model="strict",shard="0"}', values: 0.99x10}
      - {series: 'ocostream_window_coverage{model="strict",shard="0"}', values: 0.95x10}
    alert_rule_test:
      - {alertname: OcostreamCoverageOff, eval_time: 4m, exp_alerts: []}
      - alertname: OcostreamCoverageOff
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0"}
            exp_annotations: {summary: m misses its coverage on shard 0}
          - exp_labels: {severity: warning, model: strict, shard: "0"}
            exp_annotations: {summary: strict misses its coverage on shard 0}

  - name: rejects warn above 1%, and when nothing else arrives
    interval: 1m
    input_series:
      - {series: 'ocostream_rejected_total{model="few",reason="malformed"}', values: 0+5x10}
      - {series: 'ocostream_predictions_total{model="few"}', values: 0+1000x10}
      - {series: 'ocostream_rejected_total{model="many",reason="malformed"}', values: 0+20x10}
      - {series: 'ocostream_predictions_total{model="many"}', values: 0+1000x10}
      - {series: 'ocostream_rejected_total{model="all",reason="malformed"}', values: 0+20x10}
      - {series: 'ocostream_predictions_total{model="all"}', values: 0x10}
    alert_rule_test:
      - {alertname: OcostreamRejectingRows, eval_time: 4m, exp_alerts: []}
      - alertname: OcostreamRejectingRows
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, model: many}
            exp_annotations: {summary: many rejects over 1% of its input}
          - exp_labels: {severity: warning, model: all}
            exp_annotations: {summary: all rejects over 1% of its input}

  - name: lasting lag warns and a burst does not
    interval: 1m
    input_series:
      - {series: 'ocostream_consumer_lag{model="m",shard="0"}', values: 20000x11}
      - {series: 'ocostream_consumer_lag{model="m",shard="1"}', values: 0x5 90000x5}
    alert_rule_test:
      - alertname: OcostreamLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0"}
            exp_annotations: {summary: m is far behind on shard 0}

  - name: no commits page unless the input is idle
    interval: 1m
    input_series:
      - {series: 'ocostream_last_commit_timestamp_seconds{model="m",shard="0"}', values: 0x6}
      - {series: 'ocostream_consumer_lag{model="m",shard="0"}', values: 3x6}
      - {series: 'ocostream_last_commit_timestamp_seconds{model="m",shard="1"}', values: 0x6}
      - {series: 'ocostream_consumer_lag{model="m",shard="1"}', values: 0x6}
      - {series: 'ocostream_last_commit_timestamp_seconds{model="m",shard="2"}', values: 0+60x6}
      - {series: 'ocostream_consumer_lag{model="m",shard="2"}', values: 500x6}
    alert_rule_test:
      - alertname: OcostreamNotCommitting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0"}
            exp_annotations: {summary: m has input but commits nothing on shard 0}

  - name: the join nears its cap
    interval: 1m
    input_series:
      - {series: 'ocostream_join_events{model="m",shard="0"}', values: 91x2}
      - {series: 'ocostream_join_capacity{model="m",shard="0"}', values: 100x2}
      - {series: 'ocostream_join_events{model="m",shard="1"}', values: 89x2}
      - {series: 'ocostream_join_capacity{model="m",shard="1"}', values: 100x2}
      - {series: 'ocostream_join_admitted_share{model="m",shard="1"}', values: 1x2}
      - {series: 'ocostream_join_admitted_share{model="m",shard="2"}', values: 0.5x2}
    alert_rule_test:
      - alertname: OcostreamPendingNearCap
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0"}
            exp_annotations: {summary: m is close to max_pending on shard 0}
          - exp_labels: {severity: warning, model: m, shard: "2"}
            exp_annotations: {summary: m is close to max_pending on shard 2}

  - name: a model is down when no worker is left ready
    interval: 1m
    input_series:
      - {series: 'ocostream_ready{model="gone",instance="a"}', values: 1 1 stale}
      - {series: 'ocostream_ready{model="unready",instance="b"}', values: 1 0x5}
      - {series: 'ocostream_ready{model="covered",instance="c"}', values: 1 1 stale}
      - {series: 'ocostream_ready{model="covered",instance="d"}', values: 1x6}
    alert_rule_test:
      - alertname: OcostreamDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, model: gone}
            exp_annotations: {summary: No worker of gone is ready}
          - exp_labels: {severity: page, model: unready}
            exp_annotations: {summary: No worker of unready is ready}

  - name: a scorer that cannot follow its job
    interval: 1m
    input_series:
      - {series: 'ocostream_api_state_age_seconds{model="m",instance="cut"}', values: 0+60x5}
      - {series: 'ocostream_api_state_age_seconds{model="m",instance="live"}', values: 0.4x5}
    alert_rule_test:
      - alertname: OcostreamScorerStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, instance: cut}
            exp_annotations: {summary: cut answers for m from an old state}

  - name: one stuck worker pages, and one that is starting does not
    interval: 1m
    input_series:
      - {series: 'ocostream_ready{model="m",instance="well"}', values: 1x9}
      - {series: 'ocostream_ready{model="m",instance="stuck"}', values: 1 0x8}
      - {series: 'ocostream_ready{model="m",instance="starting"}', values: _x5 0 0 1 1}
    alert_rule_test:
      - alertname: OcostreamWorkerStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: page, model: m, instance: stuck}
            exp_annotations: {summary: The worker stuck of m cannot work}

  - name: missing labels page once they last
    interval: 1m
    input_series:
      - {series: 'ocostream_labels_missing{model="m",shard="0"}', values: 0 1x3}
      - {series: 'ocostream_labels_missing{model="m",shard="1"}', values: 0 1 0 1 1}
    alert_rule_test:
      - alertname: OcostreamLabelsMissing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0"}
            exp_annotations: {summary: m gets far fewer labels than it should on shard 0}

  - name: models that fill their room warn, and then page
    interval: 1m
    input_series:
      - {series: 'ocostream_model_bytes{model="m",shard="0"}', values: 75 101}
      - {series: 'ocostream_model_capacity_bytes{model="m",shard="0"}', values: 100 100}
    alert_rule_test:
      - alertname: OcostreamMemoryNearCap
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, shard: "0"}
            exp_annotations: {summary: m is close to max_megabytes on shard 0}
      - alertname: OcostreamMemoryFull
        eval_time: 0m
      - alertname: OcostreamMemoryFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: page, model: m, shard: "0"}
            exp_annotations: {summary: m has no room to learn on shard 0}

  - name: configs that differ for longer than a rolling restart page
    interval: 1m
    input_series:
      - {series: 'ocostream_config_info{model="m",instance="a",fingerprint="1"}', values: 1x30}
      - {series: 'ocostream_config_info{model="m",instance="b",fingerprint="2"}', values: 1x30}
      - {series: 'ocostream_config_info{model="rolled",instance="a",fingerprint="1"}', values: 1x12 stale}
      - {series: 'ocostream_config_info{model="rolled",instance="b",fingerprint="2"}', values: 1x30}
      - {series: 'ocostream_config_info{model="rolled",instance="c",fingerprint="2"}', values: 1x30}
    alert_rule_test:
      - {alertname: OcostreamConfigsDiffer, eval_time: 12m, exp_alerts: []}
      - alertname: OcostreamConfigsDiffer
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: page, model: m}
            exp_annotations: {summary: The workers of m run different configs}

  - name: split keys warn, whether a worker or a scorer sees them
    interval: 1m
    input_series:
      - {series: 'ocostream_split_keys{model="m",instance="worker"}', values: "0"}
      - {series: 'ocostream_api_split_keys{model="m",instance="scorer"}', values: "1"}
      - {series: 'ocostream_split_keys{model="alone",instance="worker"}', values: "2"}
      - {series: 'ocostream_split_keys{model="whole",instance="worker"}', values: "0"}
    alert_rule_test:
      - alertname: OcostreamKeysSplit
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: "Keys of m came to several shards; `ocostream check` names them"}
          - exp_labels: {severity: warning, model: alone}
            exp_annotations: {summary: "Keys of alone came to several shards; `ocostream check` names them"}
