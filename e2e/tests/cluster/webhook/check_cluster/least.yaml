# For each built-in kind that a policy can see, about the least that the apiserver takes. A test fails if one is missing.
pod: &pod {containers: [{name: a, image: a}]}
set: &set {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: *pod}}
job: &job {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
hooks: &hooks
  webhooks: [{name: a.b.example, clientConfig: {service: {namespace: a, name: a}}, sideEffects: None, admissionReviewVersions: [v1]}]
binding: &binding {roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: a}]}
autoscaler: &autoscaler {spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
kinds:
  v1/ConfigMap: {}
  v1/Endpoints: {subsets: [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]}
  v1/Event: {involvedObject: {namespace: default}}
  v1/LimitRange: {spec: {limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}]}}
  v1/Namespace: {}
  v1/Node: {}
  v1/PersistentVolume: {spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}}
  v1/PersistentVolumeClaim: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  v1/Pod:
    metadata: {labels: {a: b}}
    spec:
      resources: {limits: {cpu: 4, memory: 1Gi}}
      containers: [{name: a, image: a, resources: {limits: {cpu: 0.5}}}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [a]}]
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: z, labelSelector: {}, mismatchLabelKeys: [a]}]}}
  v1/PodTemplate: {template: {spec: *pod}}
  v1/ReplicationController: {spec: {template: {metadata: {labels: {a: b}}, spec: *pod}}}
  v1/ResourceQuota: {}
  v1/Secret: {stringData: {password: a}}
  v1/Service: {spec: {type: NodePort, ports: [{port: 80}]}}
  v1/ServiceAccount: {}
  admissionregistration.k8s.io/v1/MutatingWebhookConfiguration: *hooks
  admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration: *hooks
  apiextensions.k8s.io/v1/CustomResourceDefinition:
    metadata: {name: as.b.example}
    spec:
      group: b.example
      scope: Cluster
      names: {plural: as, kind: A}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  apiregistration.k8s.io/v1/APIService: {metadata: {name: v1.b.example}, spec: {group: b.example, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}
  apps/v1/ControllerRevision: {data: {a: b}}
  apps/v1/DaemonSet: {spec: *set}
  apps/v1/Deployment: {spec: *set}
  apps/v1/ReplicaSet: {spec: *set}
  apps/v1/StatefulSet: {spec: *set}
  autoscaling/v1/HorizontalPodAutoscaler: *autoscaler
  autoscaling/v2/HorizontalPodAutoscaler: *autoscaler
  batch/v1/CronJob: {spec: {schedule: "* * * * *", jobTemplate: {spec: *job}}}
  batch/v1/Job: {spec: *job}
  certificates.k8s.io/v1/CertificateSigningRequest: {spec: {signerName: b.example/a, usages: [client auth]}}
  coordination.k8s.io/v1/Lease: {}
  discovery.k8s.io/v1/EndpointSlice: {addressType: IPv4}
  events.k8s.io/v1/Event:
    {eventTime: "2020-01-01T00:00:00.000000Z", regarding: {namespace: default}, type: Normal, reason: a, action: a, reportingController: a, reportingInstance: a}
  flowcontrol.apiserver.k8s.io/v1/FlowSchema: {spec: {priorityLevelConfiguration: {name: a}}}
  flowcontrol.apiserver.k8s.io/v1/PriorityLevelConfiguration: {spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}}
  networking.k8s.io/v1/IPAddress: {metadata: {name: 10.96.9.9}, spec: {parentRef: {resource: services, name: a}}}
  networking.k8s.io/v1/Ingress: {spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
  networking.k8s.io/v1/IngressClass: {spec: {controller: b.example/a}}
  networking.k8s.io/v1/NetworkPolicy: {}
  networking.k8s.io/v1/ServiceCIDR: {spec: {cidrs: [10.97.0.0/24]}}
  node.k8s.io/v1/RuntimeClass: {handler: a}
  policy/v1/PodDisruptionBudget: {}
  rbac.authorization.k8s.io/v1/ClusterRole: {}
  rbac.authorization.k8s.io/v1/ClusterRoleBinding: *binding
  rbac.authorization.k8s.io/v1/Role: {}
  rbac.authorization.k8s.io/v1/RoleBinding: *binding
  resource.k8s.io/v1/DeviceClass: {}
  resource.k8s.io/v1/ResourceClaim: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
  resource.k8s.io/v1/ResourceClaimTemplate: {}
  resource.k8s.io/v1/ResourceSlice: {spec: {driver: b.example, allNodes: true, pool: {name: a, resourceSliceCount: 1}}}
  scheduling.k8s.io/v1/PriorityClass: {}
  storage.k8s.io/v1/CSIDriver: {}
  storage.k8s.io/v1/CSINode: {}
  storage.k8s.io/v1/CSIStorageCapacity: {storageClassName: a}
  storage.k8s.io/v1/StorageClass: {provisioner: a}
  storage.k8s.io/v1/VolumeAttachment: {spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}}
  storage.k8s.io/v1/VolumeAttributesClass: {driverName: a, parameters: {a: b}}
