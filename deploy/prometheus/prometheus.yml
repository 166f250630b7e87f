# Scrapes the console, which reports for every ingress and worker.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hookgate
    basic_auth:
      username: admin
      password_file: /etc/prometheus/hookgate-password # holds HOOKGATE_CONSOLE_PASSWORD
    static_configs:
      - targets: ["127.0.0.1:8001"]
