# Containers that set no TZ get UTC.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: time-zone}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: some-lack-it
      expression: object.spec.containers.exists(c, !c.?env.orValue([]).exists(e, e.name == 'TZ'))
  variables:
    - name: lacking
      expression: object.spec.containers.filter(c, !c.?env.orValue([]).exists(e, e.name == 'TZ'))
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: |-
          Object{spec: Object.spec{containers: variables.lacking.map(c, Object.spec.containers{
            name: c.name,
            env: [Object.spec.containers.env{name: 'TZ', value: 'UTC'}]
          })}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: time-zone}
spec:
  policyName: time-zone
