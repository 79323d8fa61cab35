groups:
  - name: tickpaper
    rules:
      - alert: TickpaperDown
        expr: up{job="tickpaper"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon does not answer."

      - alert: TickpaperStalled
        expr: tickpaper_last_commit_age_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The engine has committed nothing for over a minute."

      - alert: TickpaperRestarting
        expr: changes(process_start_time_seconds{job="tickpaper"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The daemon keeps restarting."

      - alert: TickpaperDisconnected
        expr: tickpaper_feed_connections < tickpaper_feed_connections_wanted
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A connection to the exchange is down."

      - alert: TickpaperBookNotTradable
        expr: tickpaper_book_tradable == 0 and on (instance) tickpaper_feed_connections > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The book of {{ $labels.symbol }} is stale or out of sync."

      - alert: TickpaperFrequentResyncs
        expr: increase(tickpaper_book_resyncs_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The book of {{ $labels.symbol }} keeps losing sync."

      - alert: TickpaperBadFrames
        expr: increase(tickpaper_feed_bad_frames_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "Frames cannot be read. The exchange may have changed its format."

      - alert: TickpaperRestFailing
        expr: increase(tickpaper_rest_errors_total[15m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "REST keeps failing, so instruments and missed funding may be out of date."

      - alert: TickpaperFillsTooKind
        expr: quantile by (instance) (0.5, tickpaper_feed_lag_seconds) > on (instance) tickpaper_configured_latency_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The feed's delay exceeds broker.latency_ms. Raise that, or check the clock."

      - alert: TickpaperBehind
        expr: tickpaper_brake{cause="backlog"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The daemon is behind the feed, and opens no positions."

      - alert: TickpaperDiskFull
        expr: tickpaper_brake{cause="disk_full"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk is nearly full, and no positions are opened."

      - alert: TickpaperDiskFillingUp
        expr: predict_linear(tickpaper_disk_free_bytes[6h], 2 * 86400) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the disk is full within two days."

      - alert: TickpaperReloadRefused
        expr: increase(tickpaper_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A config edit was refused. The next start may fail on it."

      - alert: TickpaperStrategyFailed
        expr: tickpaper_strategy_standing{standing="failed"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.strategy }} raised an error, and was flattened and disabled."

      - alert: TickpaperStrategyHalted
        expr: tickpaper_strategy_standing{standing="halted"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.strategy }} reached a loss limit, and is halted."

      - alert: TickpaperRetrainFailed
        expr: tickpaper_retrain_failing == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest fit for {{ $labels.strategy }} failed, so it has no fresh model."

      - alert: TickpaperNotifyFailing
        expr: tickpaper_notify_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The URL on line {{ $labels.line }} of notify.urls_file takes no messages."

      - alert: TickpaperModelWorseThanPrior
        expr: avg by (instance, strategy) (tickpaper_model_log_loss - tickpaper_model_prior_log_loss) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.strategy }} predicts worse than the class prior."

      - alert: TickpaperFeatureDrift
        expr: tickpaper_feature_drift > 3
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A feature of {{ $labels.symbol }} stays far from its usual level."

      - alert: TickpaperGateShut
        expr: tickpaper_gate_scale == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Gate {{ $labels.gate }} keeps {{ $labels.symbol }} from being traded."
