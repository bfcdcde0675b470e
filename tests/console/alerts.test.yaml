# For `promtool test rules`. Each series has a sample every minute.
rule_files: [../../node/deploy/alerts.yaml]
tests:
  - name: every member stops
    interval: 1m
    input_series:
      - { series: 'filbert_build_info{job="grid", instance="a"}', values: 1x4 stale }
      - { series: 'filbert_build_info{job="grid", instance="b"}', values: 1x9 stale }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 9m, exp_samples: [] }
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="FilbertDown"}', value: 1 }]

  - name: a loss is accepted between two scrapes
    interval: 1m
    input_series:
      - { series: 'filbert_partition_losses_total{job="grid", instance="a"}', values: 0x9 90x90 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 9m, exp_samples: [] }
      - { expr: *firing, eval_time: 10m, exp_samples: [{ labels: '{alertname="FilbertDataLost"}', value: 1 }] }
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: a loss is accepted after a long outage
    interval: 1m
    input_series:
      - { series: 'filbert_partition_losses_total{job="grid", instance="a"}', values: 0x9 stale _x120 271x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 135m, exp_samples: [{ labels: '{alertname="FilbertDataLost"}', value: 1 }] }

  - name: a member restarts or joins long after a loss
    interval: 1m
    input_series:
      - { series: 'filbert_partition_losses_total{job="grid", instance="a"}', values: 90x69 stale _ 90x9 }
      - { series: 'filbert_partition_losses_total{job="grid", instance="b"}', values: _x72 90x9 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 75m, exp_samples: [] }

  - name: a member without its data founds a new cluster
    interval: 1m
    input_series:
      - { series: 'filbert_cluster_info{job="grid", instance="a", id="old"}', values: 1x4 stale }
      - { series: 'filbert_cluster_info{job="grid", instance="a", id="new"}', values: _x5 1x9 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 4m, exp_samples: [] }
      - { expr: *firing, eval_time: 6m, exp_samples: [{ labels: '{alertname="FilbertClusterReplaced"}', value: 1 }] }
