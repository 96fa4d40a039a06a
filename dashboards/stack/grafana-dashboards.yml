apiVersion: 1
providers:
  - name: cachemeter
    folder: cachemeter
    type: file
    options:
      path: /etc/cachemeter/dashboards
