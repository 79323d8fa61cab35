# promtool test rules alerts_test.yml
# In each test the instance "bad" must fire the alert, and the near miss "fine" must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tickpaper",instance="bad"}', values: 0x60}
      - {series: 'up{job="tickpaper",instance="fine"}', values: 1x60}
    alert_rule_test:
      - alertname: TickpaperDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, job: tickpaper}
            exp_annotations: {summary: "The daemon does not answer."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_last_commit_age_seconds{instance="bad"}', values: 0+60x60}
      - {series: 'tickpaper_last_commit_age_seconds{instance="fine"}', values: 1x60}
    alert_rule_test:
      - alertname: TickpaperStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "The engine has committed nothing for over a minute."}

  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="tickpaper",instance="bad"}', values: 0+60x60}
      - {series: 'process_start_time_seconds{job="tickpaper",instance="fine"}', values: 0x25 1500x35}
    alert_rule_test:
      - alertname: TickpaperRestarting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, job: tickpaper}
            exp_annotations: {summary: "The daemon keeps restarting."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_feed_connections{instance="bad"}', values: 1x60}
      - {series: 'tickpaper_feed_connections{instance="fine"}', values: 2x38 1 1 2x20}
      - {series: 'tickpaper_feed_connections_wanted{instance="bad"}', values: 2x60}
      - {series: 'tickpaper_feed_connections_wanted{instance="fine"}', values: 2x60}
    alert_rule_test:
      - alertname: TickpaperDisconnected
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations: {summary: "A connection to the exchange is down."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_book_tradable{symbol="BTCUSDT",instance="bad"}', values: 0x60}
      - {series: 'tickpaper_book_tradable{symbol="BTCUSDT",instance="fine"}', values: 0x60}
      - {series: 'tickpaper_feed_connections{instance="bad"}', values: 1x60}
      - {series: 'tickpaper_feed_connections{instance="fine"}', values: 0x60}
    alert_rule_test:
      - alertname: TickpaperBookNotTradable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, symbol: BTCUSDT}
            exp_annotations: {summary: "The book of BTCUSDT is stale or out of sync."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_book_resyncs_total{symbol="BTCUSDT",instance="bad"}', values: 0+1x60}
      - {series: 'tickpaper_book_resyncs_total{symbol="BTCUSDT",instance="fine"}', values: 50x35 51x25}
    alert_rule_test:
      - alertname: TickpaperFrequentResyncs
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, symbol: BTCUSDT}
            exp_annotations: {summary: "The book of BTCUSDT keeps losing sync."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_feed_bad_frames_total{instance="bad"}', values: 0+2x60}
      - {series: 'tickpaper_feed_bad_frames_total{instance="fine"}', values: 0x35 1x25}
    alert_rule_test:
      - alertname: TickpaperBadFrames
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "Frames cannot be read. The exchange may have changed its format."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_rest_errors_total{instance="bad"}', values: 0+1x60}
      - {series: 'tickpaper_rest_errors_total{instance="fine"}', values: 0x35 3x25}
    alert_rule_test:
      - alertname: TickpaperRestFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "REST keeps failing, so instruments and missed funding may be out of date."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_feed_lag_seconds{symbol="BTCUSDT",instance="bad"}', values: 0.3x60}
      - {series: 'tickpaper_feed_lag_seconds{symbol="BTCUSDT",instance="fine"}', values: 0.1x60}
      - {series: 'tickpaper_configured_latency_seconds{instance="bad"}', values: 0.25x60}
      - {series: 'tickpaper_configured_latency_seconds{instance="fine"}', values: 0.25x60}
    alert_rule_test:
      - alertname: TickpaperFillsTooKind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "The feed's delay exceeds broker.latency_ms. Raise that, or check the clock."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_brake{cause="backlog",instance="bad"}', values: 1x60}
      - {series: 'tickpaper_brake{cause="backlog",instance="fine"}', values: 0x39 1 0x20}
    alert_rule_test:
      - alertname: TickpaperBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, cause: backlog}
            exp_annotations: {summary: "The daemon is behind the feed, and opens no positions."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_brake{cause="disk_full",instance="bad"}', values: 1x60}
      - {series: 'tickpaper_brake{cause="disk_full",instance="fine"}', values: 0x60}
    alert_rule_test:
      - alertname: TickpaperDiskFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, cause: disk_full}
            exp_annotations: {summary: "The disk is nearly full, and no positions are opened."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_disk_free_bytes{instance="bad"}', values: 1000000-1000x60}
      - {series: 'tickpaper_disk_free_bytes{instance="fine"}', values: 1000000-100x60}
    alert_rule_test:
      - alertname: TickpaperDiskFillingUp
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "At this rate the disk is full within two days."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_reload_failures_total{instance="bad"}', values: 0x35 1x25}
      - {series: 'tickpaper_reload_failures_total{instance="fine"}', values: 1x60}
    alert_rule_test:
      - alertname: TickpaperReloadRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: "A config edit was refused. The next start may fail on it."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_strategy_standing{strategy="online",standing="failed",instance="bad"}', values: 1x60}
      - {series: 'tickpaper_strategy_standing{strategy="online",standing="failed",instance="fine"}', values: 0x60}
    alert_rule_test:
      - alertname: TickpaperStrategyFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, strategy: online, standing: failed}
            exp_annotations: {summary: "online raised an error, and was flattened and disabled."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_strategy_standing{strategy="online",standing="halted",instance="bad"}', values: 1x60}
      - {series: 'tickpaper_strategy_standing{strategy="online",standing="halted",instance="fine"}', values: 0x60}
    alert_rule_test:
      - alertname: TickpaperStrategyHalted
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, strategy: online, standing: halted}
            exp_annotations: {summary: "online reached a loss limit, and is halted."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_model_log_loss{strategy="online",symbol="BTCUSDT",instance="bad"}', values: 1.1x60}
      - {series: 'tickpaper_model_log_loss{strategy="online",symbol="BTCUSDT",instance="fine"}', values: 0.9x60}
      - {series: 'tickpaper_model_prior_log_loss{strategy="online",symbol="BTCUSDT",instance="bad"}', values: 1x60}
      - {series: 'tickpaper_model_prior_log_loss{strategy="online",symbol="BTCUSDT",instance="fine"}', values: 1x60}
    alert_rule_test:
      - alertname: TickpaperModelWorseThanPrior
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info, strategy: online}
            exp_annotations: {summary: "online predicts worse than the class prior."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_feature_drift{symbol="BTCUSDT",instance="bad"}', values: 4x60}
      - {series: 'tickpaper_feature_drift{symbol="BTCUSDT",instance="fine"}', values: 1x35 4x25}
    alert_rule_test:
      - alertname: TickpaperFeatureDrift
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info, symbol: BTCUSDT}
            exp_annotations: {summary: "A feature of BTCUSDT stays far from its usual level."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_gate_scale{gate="familiar",symbol="BTCUSDT",instance="bad"}', values: 0x60}
      - {series: 'tickpaper_gate_scale{gate="familiar",symbol="BTCUSDT",instance="fine"}', values: 0.5x60}
    alert_rule_test:
      - alertname: TickpaperGateShut
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, severity: info, gate: familiar, symbol: BTCUSDT}
            exp_annotations: {summary: "Gate familiar keeps BTCUSDT from being traded."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_retrain_failing{strategy="trees",instance="bad"}', values: 0x35 1x25}
      - {series: 'tickpaper_retrain_failing{strategy="trees",instance="fine"}', values: 1x20 0x40}
    alert_rule_test:
      - alertname: TickpaperRetrainFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, strategy: trees, severity: warning}
            exp_annotations: {summary: "The latest fit for trees failed, so it has no fresh model."}

  - interval: 1m
    input_series:
      - {series: 'tickpaper_notify_failing{line="2",instance="bad"}', values: 0x20 1x40}
      - {series: 'tickpaper_notify_failing{line="2",instance="fine"}', values: 0x35 1x25}
    alert_rule_test:
      - alertname: TickpaperNotifyFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: bad, line: "2", severity: warning}
            exp_annotations: {summary: "The URL on line 2 of notify.urls_file takes no messages."}
