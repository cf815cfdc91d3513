# Host aliases point into the private network.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: private-host-aliases}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.?hostAliases.orValue([]).all(a, cidr('10.0.0.0/8').containsIP(a.ip))
      message: host aliases must be in 10.0.0.0/8
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: private-host-aliases}
spec:
  policyName: private-host-aliases
  validationActions: [Deny]
