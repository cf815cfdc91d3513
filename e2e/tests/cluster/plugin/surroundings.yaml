# What the workloads of catalogue.yaml meet in the cluster.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: gpus, namespace: shop}, spec: {hard: {requests.example.com/gpu: 0}}}
  - {apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu, namespace: metered}, spec: {hard: {requests.cpu: 1}}}
  - apiVersion: v1
    kind: LimitRange
    metadata: {name: small, namespace: strict}
    spec: {limits: [{type: Container, max: {memory: 1Gi}}]}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {color: red}}
  - {apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: shop}, stringData: {cert: a}}
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: unhandled}, handler: unhandled}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: cloud}, provisioner: disks.example.com}
  - apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata: {name: local}
    provisioner: kubernetes.io/no-provisioner
    volumeBindingMode: WaitForFirstConsumer
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: small}
    spec: {storageClassName: local, capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /tmp}}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.example.com}, spec: {}}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceClaimTemplate
    metadata: {name: gpu, namespace: shop}
    spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceClaimTemplate
    metadata: {name: of-no-class, namespace: shop}
    spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: absent.example.com}}]}}}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: no-forbidden}
    spec:
      matchConstraints:
        objectSelector: {matchLabels: {app: forbidden}}
        resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
      validations: [{expression: "false", message: not this one}]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: no-forbidden}
    spec: {policyName: no-forbidden, validationActions: [Deny]}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: gone}
    webhooks:
      - name: gone.example.com
        admissionReviewVersions: [v1]
        sideEffects: None
        clientConfig: {service: {namespace: shop, name: gone}}
        objectSelector: {matchLabels: {app: hooked}}
        rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
