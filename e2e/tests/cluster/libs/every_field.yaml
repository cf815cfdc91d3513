# A pod with each field that the scheduler reads.
metadata:
  name: whole
  labels: {app: "a.b", empty: ""}
  annotations: {note: "\"quoted\"\n\u00e9", podpath.dev/gang-size: "2"}
  finalizers: [example.com/stay]
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: set, uid: 4e3c8a0e-0000-4000-8000-000000000001, controller: true}]
spec:
  schedulerName: other
  restartPolicy: OnFailure
  activeDeadlineSeconds: 60
  priorityClassName: low
  runtimeClassName: heavy
  hostUsers: true
  hostNetwork: true
  nodeSelector: {disk: ssd}
  schedulingGates: [{name: example.com/wait}]
  resources: {requests: {cpu: "2"}}
  resourceClaims: [{name: one, resourceClaimName: shared}, {name: two, resourceClaimTemplateName: own}]
  tolerations: [{operator: Exists}, {key: spot, operator: Equal, value: "yes", effect: NoSchedule}]
  initContainers:
  - {name: sidecar, image: proxy, restartPolicy: Always, resources: {requests: {memory: 1Gi}}}
  containers:
  - name: main
    image: web:1
    env: [{name: SKIPPED, value: "1"}]
    ports: [{containerPort: 53, hostPort: 53, protocol: UDP, hostIP: 10.0.0.1}]
    resources: {requests: {cpu: 250m, example.com/gpu: "1"}, limits: {example.com/gpu: "1"}}
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
    volumeMounts: [{name: claim, mountPath: /data, readOnly: true, recursiveReadOnly: Enabled}]
  volumes:
  - {name: claim, persistentVolumeClaim: {claimName: data}}
  - {name: gce, gcePersistentDisk: {pdName: g, readOnly: true}}
  - {name: ebs, awsElasticBlockStore: {volumeID: e}}
  - {name: iscsi, iscsi: {targetPortal: "10.0.0.2", iqn: "iqn.2001-04.com.example:disk", lun: 0, readOnly: true}}
  - {name: rbd, rbd: {monitors: [a, b], image: i, pool: p, readOnly: true}}
  - {name: cinder, cinder: {volumeID: c}}
  - {name: azure, azureDisk: {diskName: d, diskURI: "https://example.com/d"}}
  - {name: portworx, portworxVolume: {volumeID: x}}
  - {name: inline, csi: {driver: example.com}}
  - name: scratch
    ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
  topologySpreadConstraints:
  - maxSkew: 2
    topologyKey: zone
    whenUnsatisfiable: DoNotSchedule
    labelSelector: {}
    minDomains: 3
    nodeAffinityPolicy: Ignore
    nodeTaintsPolicy: Honor
    matchLabelKeys: [app]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: size, operator: Gt, values: ["4"]}]
        - matchFields: [{key: metadata.name, operator: NotIn, values: [a]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 5, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: db}}, namespaces: [a, b]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 7, podAffinityTerm: {topologyKey: rack, namespaceSelector: {}}}
status:
  phase: Running
  startTime: "9999-12-31T23:59:59Z"
  nominatedNodeName: a
  resourceClaimStatuses: [{name: two, resourceClaimName: made}]
  conditions:
  - {type: PodScheduled, status: "False", reason: Unschedulable, message: no room, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  - {type: DisruptionTarget, status: "True", reason: PreemptionByScheduler, message: "other: made room"}
  initContainerStatuses: [{name: sidecar, allocatedResources: {memory: 2Gi}, resources: {requests: {memory: 3Gi}}}]
  containerStatuses: [{name: main, allocatedResources: {memory: 5Gi}, resources: {requests: {memory: 4Gi}}}]
