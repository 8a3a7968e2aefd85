apiVersion: 1
providers:
  - name: replaystate
    type: file
    options:
      path: /etc/dashboards
