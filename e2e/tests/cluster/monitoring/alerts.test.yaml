rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: all is well, with one of two replicas down and the other leading
    interval: 1m
    input_series:
      - {series: 'up{podpath_dev_stage="scheduler",instance="a"}', values: 0x20}
      - {series: 'up{podpath_dev_stage="scheduler",instance="b"}', values: 1+0x20}
      - {series: 'up{podpath_dev_stage="cni",instance="a"}', values: 1 1 1 1 1 1 1 1 0 0 0 1+0x9}
      - {series: 'up{job="someone-elses"}', values: 0x20}
      - {series: 'podpath_ready{instance="b"}', values: 1+0x20}
      - {series: 'podpath_leader{podpath_dev_stage="scheduler",instance="a"}', values: 0x20}
      - {series: 'podpath_leader{podpath_dev_stage="scheduler",instance="b"}', values: 1+0x20}
      - {series: podpath_controllers_rollouts_held, values: 0x20}
      - {series: podpath_controllers_rollouts_stuck, values: 0x20}
      - {series: 'podpath_scheduler_attempts_total{result="error"}', values: 0+1x20}
      - {series: 'podpath_scheduler_attempts_total{result="scheduled"}', values: 0+99x20}
      - {series: podpath_admission_policies_stale, values: 0x20}
      - {series: 'podpath_admission_certificate_expiry_timestamp_seconds{instance="a"}', values: 9000000+0x20}
      - {series: 'podpath_admission_certificate_expiry_timestamp_seconds{instance="starting"}', values: 0x20}
      - {series: podpath_cri_config_valid, values: 1+0x20}
      - {series: 'podpath_shadow_comparisons_total{result="different"}', values: 3+0x20}
      - {series: 'podpath_shadow_comparisons_total{result="race"}', values: 0+1x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: each fault fires its alert
    interval: 1m
    input_series:
      - {series: 'up{podpath_dev_stage="webhook"}', values: 0x20}
      - {series: 'up{podpath_dev_stage="cni"}', values: 0x20}
      - {series: podpath_ready, values: 0x20}
      - {series: podpath_leader, values: 0x20}
      - {series: podpath_controllers_rollouts_held, values: 1+0x20}
      - {series: podpath_controllers_rollouts_stuck, values: 1+0x20}
      - {series: 'podpath_scheduler_attempts_total{result="error"}', values: 0+20x20}
      - {series: 'podpath_scheduler_attempts_total{result="scheduled"}', values: 0+80x20}
      - {series: podpath_admission_policies_stale, values: 1+0x20}
      - {series: podpath_admission_certificate_expiry_timestamp_seconds, values: 200000+0x20}
      - {series: podpath_cri_config_valid, values: 0x20}
      - {series: 'podpath_shadow_comparisons_total{result="different"}', values: 0 0 1+0x18}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="PodpathStageDown"}', value: 1}
          - {labels: '{alertname="PodpathNodeStageDown"}', value: 1}
          - {labels: '{alertname="PodpathNotReady"}', value: 1}
          - {labels: '{alertname="PodpathNoLeader"}', value: 1}
          - {labels: '{alertname="PodpathRolloutsHeld"}', value: 1}
          - {labels: '{alertname="PodpathRolloutsStuck"}', value: 1}
          - {labels: '{alertname="PodpathSchedulerErrors"}', value: 1}
          - {labels: '{alertname="PodpathWebhookPoliciesStale"}', value: 1}
          - {labels: '{alertname="PodpathWebhookCertificateExpiring"}', value: 1}
          - {labels: '{alertname="PodpathShimConfigRefused"}', value: 1}
          - {labels: '{alertname="PodpathShadowDiffers"}', value: 1}
