apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data: {greeting: hello from a ConfigMap}
---
apiVersion: v1
kind: Secret
metadata: {name: site}
stringData: {password: hello from a Secret}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: site}
spec:
  replicas: 2
  selector:
    matchLabels: {app: site}
  template:
    metadata:
      labels: {app: site}
    spec:
      initContainers:
        - name: render
          image: busybox
          command: [sh, -c, 'echo "$(cat /config/greeting), $(cat /secret/password)" > /page/index.html']
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: secret, mountPath: /secret}
            - {name: page, mountPath: /page}
      containers:
        - name: nginx
          image: nginx
          env:
            - {name: GREETING, valueFrom: {configMapKeyRef: {name: site, key: greeting}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: site, key: password}}}
          lifecycle:
            postStart:
              exec:
                command: [sh, -c, 'echo "$GREETING, $PASSWORD" > /usr/share/nginx/html/started']
          # Passes only once the hook has run.
          readinessProbe:
            httpGet: {path: /started, port: 80}
            periodSeconds: 1
          volumeMounts:
            - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
        - {name: config, configMap: {name: site}}
        - {name: secret, secret: {secretName: site}}
        - {name: page, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: site}
spec:
  selector: {app: site}
  ports: [{port: 80}]
