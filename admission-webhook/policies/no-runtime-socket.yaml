# No pod mounts the container runtime's socket.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-runtime-socket}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: |-
        !object.spec.?volumes.orValue([]).exists(v, has(v.hostPath) && v.hostPath.path.endsWith('.sock'))
      message: the socket of a container runtime must not be mounted
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-runtime-socket}
spec:
  policyName: no-runtime-socket
  validationActions: [Deny]
