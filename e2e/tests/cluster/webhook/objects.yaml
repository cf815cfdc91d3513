# What each policy is tried on, beside the typical pod.
apiVersion: v1
kind: Pod
metadata: {name: bare}
spec:
  containers: [{name: web, image: nginx}]
---
apiVersion: v1
kind: Pod
metadata:
  name: careless
  labels: {app.kubernetes.io/version: 0.9.1}
spec:
  hostNetwork: true
  hostPID: false
  dnsPolicy: Default
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: 3600
  nodeSelector: {topology.kubernetes.io/zone: z}
  hostAliases: [{ip: 192.0.2.1, hostnames: [db]}]
  tolerations: [{operator: Exists}]
  initContainers: [{name: setup, image: "busybox:latest", resources: {limits: {memory: 1Gi}}}]
  containers:
    - name: web
      image: "other.example/web:1"
      ports: [{containerPort: 443}, {containerPort: 80}]
      env: [{name: API_TOKEN, value: abc}, {name: API_URL, value: "http://api"}, {name: TZ, value: CET}]
      resources: {limits: {cpu: 4.5, memory: 8Gi}}
    - {name: log, image: busybox, livenessProbe: {tcpSocket: {port: 80}}, readinessProbe: {tcpSocket: {port: 80}}}
  volumes:
    - {name: socket, hostPath: {path: /run/containerd/containerd.sock}}
    - {name: scratch}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: single}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: nginx}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: many, labels: {tier: frontend}}
spec:
  replicas: 9
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: nginx}, {name: log, image: busybox}]}
---
apiVersion: v1
kind: Service
metadata: {name: exposed, labels: {tier: frontend}}
spec: {type: NodePort, externalIPs: [192.0.2.99], ports: [{port: 80, nodePort: 30080}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec: {rules: [{host: shop.other.example}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: everything}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
---
apiVersion: v1
kind: Namespace
metadata: {name: unowned}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: huge, finalizers: [example.com/first]}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Ti}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 3 * * *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: busybox}]}}}}
---
apiVersion: a.example/v1
kind: Widget
metadata: {name: box}
spec: {tags: [a, b], parts: [{name: lid, size: 1, note: kept}, {name: base}], free: {list: [0], other: 1}}
