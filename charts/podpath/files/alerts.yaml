# Each needs the label podpath_dev_stage, which the chart's PodMonitor gives. docs/monitoring.md has the runbook.
groups:
  - name: podpath
    rules:
      - alert: PodpathStageDown
        expr: max by (podpath_dev_stage) (up{podpath_dev_stage=~"webhook|controllers|scheduler|pull-ahead|move|prompt-readiness"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of podpath's {{ $labels.podpath_dev_stage }} answers."
          runbook: docs/monitoring.md#podpathstagedown
      - alert: PodpathNodeStageDown
        expr: up{podpath_dev_stage=~"shim|cni"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "podpath's {{ $labels.podpath_dev_stage }} does not answer on {{ $labels.instance }}."
          runbook: docs/monitoring.md#podpathnodestagedown
      - alert: PodpathNotReady
        expr: podpath_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "podpath's {{ $labels.podpath_dev_stage }} is not ready on {{ $labels.instance }}."
          runbook: docs/monitoring.md#podpathnotready
      - alert: PodpathNoLeader
        expr: sum by (podpath_dev_stage) (podpath_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of podpath's {{ $labels.podpath_dev_stage }} holds the Lease."
          runbook: docs/monitoring.md#podpathnoleader
      - alert: PodpathRolloutsHeld
        expr: max(podpath_controllers_rollouts_held) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} ReplicaSets keep pods, since the EndpointSlices would not follow."
          runbook: docs/monitoring.md#podpathrolloutsheld
      - alert: PodpathRolloutsStuck
        expr: max(podpath_controllers_rollouts_stuck) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Deployments are past their progress deadline."
          runbook: docs/monitoring.md#podpathrolloutsstuck
      - alert: PodpathSchedulerErrors
        expr: sum(rate(podpath_scheduler_attempts_total{result="error"}[5m])) / sum(rate(podpath_scheduler_attempts_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than a tenth of the scheduler's attempts end in an error."
          runbook: docs/monitoring.md#podpathschedulererrors
      - alert: PodpathWebhookPoliciesStale
        expr: max(podpath_admission_policies_stale) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook's policies on disk are not the ones in force."
          runbook: docs/monitoring.md#podpathwebhookpoliciesstale
      - alert: PodpathWebhookCertificateExpiring
        expr: min(podpath_admission_certificate_expiry_timestamp_seconds > 0) - time() < 3 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook's certificate expires within three days."
          runbook: docs/monitoring.md#podpathwebhookcertificateexpiring
      - alert: PodpathShimConfigRefused
        expr: podpath_cri_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The shim on {{ $labels.instance }} refuses its config file."
          runbook: docs/monitoring.md#podpathshimconfigrefused
      - alert: PodpathShadowDiffers
        expr: sum by (podpath_dev_stage) (increase(podpath_shadow_comparisons_total{result="different"}[1h])) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.podpath_dev_stage }} would have acted otherwise than stock."
          runbook: docs/monitoring.md#podpathshadowdiffers
