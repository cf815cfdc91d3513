# All five stages, for the cluster that kind/cluster.yaml describes.
controllers: {enabled: true}
cni: {enabled: true}
shim:
  enabled: true
  config:
    audit: {path: /var/log/podpath/cri-audit.jsonl, omit: [ExecSync]}
