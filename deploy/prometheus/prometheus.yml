# Scrapes the console, which reports for every ingress and worker.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hookgate
    authorization:
      # holds the output of `hookgate tokens create prometheus --role metrics`
      credentials_file: /etc/prometheus/hookgate-token
    static_configs:
      - targets: ["127.0.0.1:8001"]
