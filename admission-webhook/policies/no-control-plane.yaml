# Workloads stay off the control plane's nodes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-control-plane}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: |-
        object.spec.?tolerations.orValue([]).all(t,
          has(t.key) && !t.key.startsWith('node-role.kubernetes.io/'))
      message: pods must not tolerate every taint, or that of the control plane
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-control-plane}
spec:
  policyName: no-control-plane
  validationActions: [Deny]
