# Requests come from a limit, a LimitRange and a bare number.
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec:
  limits: [{type: Container, defaultRequest: {cpu: 300m}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: edge}
spec:
  replicas: 2
  selector: {matchLabels: {app: edge}}
  template:
    metadata: {labels: {app: edge}}
    spec:
      schedulerName: rust-scheduler
      hostNetwork: true
      containers: [{name: main, image: a, ports: [{containerPort: 443}], resources: {requests: {cpu: 0.1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 30
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      schedulerName: rust-scheduler
      containers:
        - {name: main, image: a, resources: {limits: {cpu: 600m}}}
        - {name: helper, image: a}
