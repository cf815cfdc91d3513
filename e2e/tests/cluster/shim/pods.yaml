apiVersion: v1
kind: Pod
metadata: {name: whole}
spec:
  terminationGracePeriodSeconds: 1
  volumes: [{name: shared, emptyDir: {}}, {name: node, hostPath: {path: /tmp}}]
  initContainers:
    - name: init
      image: busybox
      command: [sh, -c, "echo init >/shared/order"]
      volumeMounts: &shared [{name: shared, mountPath: /shared}]
    - name: sidecar
      image: busybox
      restartPolicy: Always
      stdin: true
      command: [sh, -c, "echo sidecar >>/shared/order; read line; echo heard $line; sleep inf"]
      startupProbe: {exec: {command: [grep, sidecar, /shared/order]}, periodSeconds: 1, failureThreshold: 100}
      volumeMounts: *shared
  containers:
    - name: nginx
      image: nginx
      imagePullPolicy: IfNotPresent
      livenessProbe: {exec: {command: ["true"]}, periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1}
      lifecycle:
        postStart: {exec: {command: [sh, -c, "echo hook >>/shared/order"]}}
        preStop: {exec: {command: [sh, -c, "echo stopping >/node/stopped"]}}
      volumeMounts: [{name: shared, mountPath: /shared}, {name: node, mountPath: /node}]
---
apiVersion: v1
kind: Pod
metadata: {name: private}
spec:
  imagePullSecrets: [{name: login}]
  containers:
    - name: main
      image: registry.example/private/busybox
      command: [sleep, inf]
      readinessProbe: {exec: {command: [sleep, inf]}, periodSeconds: 1, timeoutSeconds: 1}
