apiVersion: 1

providers:
  - name: ocostream
    type: file
    options:
      path: /etc/grafana/dashboards
