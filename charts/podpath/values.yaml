# With these defaults the scheduler takes only pods that name it, and the webhook sees only namespaces that
# opt in. values-kind.yaml turns on all five stages.

image:
  # A release's packaged chart names its image. From a checkout, build one with `make image`, and push it.
  repository: podpath
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Installs only the scheduler and the controllers, as shadows: they read, compare themselves with stock, and write
# nothing. For one shadow beside other stages, set scheduler.shadow or controllers.shadow instead. Either way a shadow is
# placed as this section says, and takes scheduler.config and its stage's resources.
shadow:
  enabled: false
  args: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

webhook:
  # auto is true, unless shadow.enabled is.
  enabled: auto
  replicas: 2
  # File names with their text: admission policies, their bindings and params, and exemptions.
  policies: {}
  # A ConfigMap of your own that holds such files, instead.
  existingPolicies: ""
  # Gives the right to create SubjectAccessReviews, even if no policy is known to use `authorizer`.
  authorizer: false
  # RBAC rules to list and watch the params of existingPolicies. The chart works out those of webhook.policies.
  paramRules: []
  # A Secret of your own with tls.crt, tls.key and ca.crt. If empty, the webhook makes its certificates.
  existingSecret: ""
  # Beside kube-system and podpath's own.
  excludeNamespaces: []
  args: []
  resources:
    requests: {cpu: 20m, memory: 32Mi}
  nodeSelector: {}
  # With these two, a replica goes to the control plane sooner than to the other's node.
  tolerations: &controlPlaneToo
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  affinity: &workersFirst
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}]
  # If empty, no two replicas share a node while there is another. One without a labelSelector gets the stage's.
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}
  # If empty, podpath's own class, or a system class for what runs in the host's network.
  priorityClassName: ""

scheduler:
  # auto is true, unless the scheduler is a shadow.
  enabled: auto
  shadow: false
  replicas: 2
  # A KubeSchedulerConfiguration, without apiVersion and kind.
  config: {}
  # Have the scheduler's pod create the CRDs of PodGroup and ElasticQuota, where there are none. Uninstalling keeps them.
  installCRD: true
  args: []
  resources:
    # Enough for the mixed cluster of 5,000 nodes and 50,000 pods in docs/contributing/benchmarks.md.
    requests: {cpu: 50m, memory: 144Mi}
  nodeSelector: {}
  tolerations: *controlPlaneToo
  affinity: *workersFirst
  topologySpreadConstraints: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# One replica on each control-plane node, in the host's network. They stand by until the stock Deployment and
# ReplicaSet controllers are off.
controllers:
  enabled: false
  shadow: false
  adminPort: 9471
  args: []
  resources:
    # Enough for the same cluster as the scheduler's.
    requests: {cpu: 50m, memory: 112Mi}
  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  tolerations:
    - {operator: Exists}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# Pulls the new images of workloads that have the annotation podpath.dev/pull-ahead: "true". It works beside the stock
# controllers, and may create and delete pods in every namespace.
pullAhead:
  enabled: false
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# Makes the eviction of a Deployment's pod wait until its replacement is available. It works beside the stock controllers,
# and may evict pods in every namespace.
move:
  enabled: false
  replicas: 2
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# Has kubelet probe each starting pod as soon as it may be ready. It works beside the stock controllers, and may change one
# annotation of any pod. It shares pullAhead's pod, if that is on: that pod takes each value from the first section that sets it.
promptReadiness:
  enabled: false
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# Restarts each node's kubelet once, one node at a time. Needs kubeadm's or kind's systemd units.
shim:
  enabled: false
  adminPort: 9472
  runtimeSocket: /run/containerd/containerd.sock
  # The shim's config file: spans, audit, images and start.
  config: {}
  resources:
    requests: {cpu: 5m, memory: 16Mi}
  nodeSelector: {}
  tolerations:
    - {operator: Exists}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# Nodes need nft.
cni:
  enabled: false
  adminPort: 9473
  # Replace another network on nodes that have one.
  takeOver: false
  # Enforce the cluster's NetworkPolicies. With false the agents remove their rules.
  networkPolicy: true
  # Which nodes are reached through VXLAN: auto (those that pods' packets do not reach directly), always or never.
  overlay: auto
  binDir: /opt/cni/bin
  confDir: /etc/cni/net.d
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations:
    - {operator: Exists}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# For `kubectl podpath trace`. With the shim or the CNI plugin, this adds a pod on each node.
spans:
  enabled: true
  # Subjects that may read them, such as {kind: Group, name: developers}.
  readers: []
  resources:
    requests: {cpu: 5m, memory: 16Mi}
  nodeSelector: {}
  tolerations:
    - {operator: Exists}
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""

# Lets our Leases be renewed while our other requests wait in the apiserver's queue.
flowSchema:
  enabled: true

# Needs the Prometheus operator. It also opens the admin ports of the host-network stages on each node's addresses.
podMonitor:
  enabled: false
  labels: {}
# The alerts of docs/monitoring.md. They need podMonitor.
prometheusRule:
  enabled: false
  labels: {}
  # How long a condition must hold before its alert fires.
  for: 5m
# A ConfigMap with the Grafana dashboard. Without labels of your own it has grafana_dashboard: "1", for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {}

# "[::]" on a cluster whose pods have IPv6 first.
bindAddress: 0.0.0.0
# Of the Leases, and of the controllers' probes. The release's namespace if empty.
leaseNamespace: ""
logFormat: text
logLevel: info

# For the stages' containers, such as OTEL_EXPORTER_OTLP_ENDPOINT and a volume with the collector's CA. Only those that
# export spans get the OTEL_ variables. Whoever may read spans can read these, so give a token by secretKeyRef.
env: []
volumes: []
volumeMounts: []
