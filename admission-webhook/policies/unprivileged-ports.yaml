# Containers listen above port 1023.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: unprivileged-ports}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: low
      expression: |-
        object.spec.containers.map(c, c.?ports.orValue([]).exists(p, p.containerPort < 1024), c.name)
  validations:
    - expression: variables.low.size() == 0
      messageExpression: |-
        'containers with ports below 1024: ' + variables.low.join(', ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: unprivileged-ports}
spec:
  policyName: unprivileged-ports
  validationActions: [Deny]
