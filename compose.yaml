# tickpaper on :9464, Prometheus on :9090 and Grafana on :3000, all on loopback only.
name: tickpaper

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  tickpaper:
    <<: *service
    build: .
    init: true
    stop_grace_period: 30s
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./docker:/etc/tickpaper:ro
      - state:/var/lib/tickpaper

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    configs:
      - source: targets
        target: /etc/prometheus/targets.yml
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look. No admin is made, so there is no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tickpaper.json
    volumes:
      - ./monitoring/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./monitoring/grafana/dashboards:/etc/grafana/dashboards:ro

configs:
  targets:
    content: '[{"targets": ["tickpaper:9464"]}]'

volumes:
  state:
  prometheus:
