apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: podpath}
webhooks:
  - name: mutate.podpath.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that misses its routing still runs, on the default scheduler.
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    clientConfig: {url: "https://127.0.0.1:8443/mutate", caBundle: $CA_BUNDLE}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: podpath.dev/scheduler, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: podpath}
webhooks:
  - name: enforce.podpath.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {url: "https://127.0.0.1:8443/validate", caBundle: $CA_BUNDLE}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/ephemeralcontainers], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchExpressions:
        - {key: podpath.dev/enforce, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
