# Variables that end in _URL hold an https URL.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: https-endpoints}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: |-
        object.spec.containers.all(c, c.?env.orValue([]).all(e, !e.name.endsWith('_URL') || !has(e.value) ||
          isURL(e.value) && url(e.value).getScheme() == 'https'))
      message: endpoints must use https
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: https-endpoints}
spec:
  policyName: https-endpoints
  validationActions: [Deny]
