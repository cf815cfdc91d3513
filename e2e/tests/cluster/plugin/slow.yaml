apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      initContainers: [{name: prepare, image: busybox, command: [sleep, "2"]}]
      containers:
        - name: web
          image: registry.example/slow/nginx:latest
          readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 15, periodSeconds: 1}
