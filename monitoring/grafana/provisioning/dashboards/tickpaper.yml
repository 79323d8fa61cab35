apiVersion: 1
providers:
  - name: tickpaper
    type: file
    options:
      path: /etc/grafana/dashboards
