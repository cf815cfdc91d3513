apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {podpath.dev/enforce: baseline}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: nginx}}
  template:
    metadata: {labels: {app: nginx}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: nginx
          image: nginx
          imagePullPolicy: IfNotPresent
          livenessProbe: {exec: {command: ["true"]}, periodSeconds: 2, timeoutSeconds: 30, failureThreshold: 1}
---
apiVersion: v1
kind: Service
metadata: {name: nginx, namespace: shop}
spec:
  selector: {app: nginx}
  ports: [{port: 80}]
---
# On the one node that nginx cannot be on. Its log has a line for each request.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: client, namespace: shop}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      terminationGracePeriodSeconds: 1
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
        - name: client
          image: busybox
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -c
            - |
              fetch='timeout 20 wget -qO-'
              if command -v curl >/dev/null; then fetch='curl -sf -m 20'; fi
              while sleep 0.5; do
                if $fetch http://nginx | grep -q nginx; then echo served; else echo failed; fi
              done
