# A liveness probe that equals the readiness probe restarts a container that is only busy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: distinct-probes}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.containers.all(c, !has(c.livenessProbe) || c.?livenessProbe != c.?readinessProbe)
      message: the liveness and readiness probes must differ
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: distinct-probes}
spec:
  policyName: distinct-probes
  validationActions: [Deny]
