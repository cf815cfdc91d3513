# Containers cannot write to their root file system.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: read-only-root}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: writable
      expression: variables.containers.filter(c, !c.?securityContext.readOnlyRootFilesystem.orValue(false))
  validations:
    - expression: variables.writable == []
      messageExpression: |-
        'set readOnlyRootFilesystem on ' + variables.writable.map(c, c.name).join(', ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: read-only-root}
spec:
  policyName: read-only-root
  validationActions: [Deny]
