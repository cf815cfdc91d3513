# All five stages, for the cluster that deploy/kind-cluster.yaml describes.
controllers: {enabled: true}
cni: {enabled: true}
shim:
  enabled: true
  config:
    audit: {path: /var/log/podpath/cri-audit.jsonl, omit: [ExecSync]}

# Its nodes become ready one by one, and the first must not get every replica.
webhook: &onAnyNode
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
scheduler: *onAnyNode
