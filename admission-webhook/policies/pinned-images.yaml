# An image has a digest, or a tag other than latest.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: pinned-images}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - expression: |-
        variables.containers.all(c, c.image.contains('@sha256:') ||
          c.image.matches(r':[\w.-]+$') && !c.image.endsWith(':latest'))
      message: images need a digest, or a tag other than latest
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: pinned-images}
spec:
  policyName: pinned-images
  validationActions: [Deny]
