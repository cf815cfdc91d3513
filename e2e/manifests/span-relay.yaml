# The relay as a pod on each node, run from the node's own copy of the binary.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: podpath-spans, namespace: podpath-system}
spec:
  selector:
    matchLabels: {podpath.dev/stage: spans}
  template:
    metadata:
      # The first node also holds the control plane's spans, so every relay is read.
      labels: {podpath.dev/stage: spans, podpath.dev/spans: all}
    spec:
      hostNetwork: true
      automountServiceAccountToken: false
      containers:
        - name: relay
          image: registry.k8s.io/pause:3.10
          command: [/opt/podpath/podpath-spans]
          volumeMounts:
            - {name: binaries, mountPath: /opt/podpath, readOnly: true}
            - {name: libraries, mountPath: /usr/lib, readOnly: true}
            - {name: spans, mountPath: /run/podpath/spans, readOnly: true}
      volumes:
        - {name: binaries, hostPath: {path: /opt/podpath}}
        - {name: libraries, hostPath: {path: /usr/lib}}
        - {name: spans, hostPath: {path: /run/podpath/spans, type: DirectoryOrCreate}}
