# The version label names a release of at least 1.0.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: released-versions}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: version
      expression: object.metadata.?labels['app.kubernetes.io/version'].orValue('1.0.0')
  validations:
    - expression: |-
        isSemver(variables.version, true) && !semver(variables.version, true).isLessThan(semver('1.0.0'))
      messageExpression: variables.version + ' is not a release of at least 1.0'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: released-versions}
spec:
  policyName: released-versions
  validationActions: [Deny]
