# Params, and a computed message.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replica-ceiling}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  validations:
    - expression: object.spec.replicas <= int(params.data.most)
      messageExpression: |-
        'at most ' + params.data.most + ' replicas, not ' + string(object.spec.replicas)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: replica-ceiling}
spec:
  policyName: replica-ceiling
  validationActions: [Deny]
  paramRef: {name: replica-ceiling, namespace: default, parameterNotFoundAction: Deny}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: replica-ceiling, namespace: default}
data: {most: "5"}
---
# A warning, on a defaulted field.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: redundant}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  validations:
    - expression: object.spec.replicas > 1
      message: one replica is not highly available
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: redundant}
spec:
  policyName: redundant
  validationActions: [Warn, Audit]
---
# No message.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: rolling-updates}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  validations:
    - expression: object.spec.strategy.type == 'RollingUpdate'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: rolling-updates}
spec:
  policyName: rolling-updates
  validationActions: [Deny]
---
# A reason.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-node-ports}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}
  validations:
    - expression: |-
        !(object.spec.type in ['NodePort', 'LoadBalancer'])
      message: use an Ingress
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-node-ports}
spec:
  policyName: no-node-ports
  validationActions: [Deny]
---
# IP functions.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: external-addresses}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}
  validations:
    - expression: |-
        object.spec.?externalIPs.orValue([]).all(a, ip(a).family() == 4 && cidr('192.0.2.0/28').containsIP(ip(a)))
      message: that address is not ours
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: external-addresses}
spec:
  policyName: external-addresses
  validationActions: [Deny]
---
# Another group.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ingress-hosts}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}
  validations:
    - expression: object.spec.rules.all(r, r.host.endsWith('.' + request.namespace + '.example'))
      messageExpression: |-
        'hosts must end in .' + request.namespace + '.example'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ingress-hosts}
spec:
  policyName: ingress-hosts
  validationActions: [Deny]
---
# A cluster-scoped kind.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-cluster-admin}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [clusterrolebindings], scope: Cluster}
  validations:
    - expression: object.roleRef.name != 'cluster-admin' || namespaceObject != null
      message: cluster-admin is not handed out
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-cluster-admin}
spec:
  policyName: no-cluster-admin
  validationActions: [Deny]
---
# Namespaces themselves.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: namespace-owners}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  validations:
    - expression: has(object.metadata.annotations) && 'owner' in object.metadata.annotations
      messageExpression: object.metadata.name + ' has no owner'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: namespace-owners}
spec:
  policyName: namespace-owners
  validationActions: [Deny]
---
# Quantity arithmetic.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: claim-sizes}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [persistentvolumeclaims]}
  validations:
    - expression: quantity(object.spec.resources.requests.storage).compareTo(quantity('100Gi')) <= 0
      messageExpression: |-
        'too large by ' + string(quantity(object.spec.resources.requests.storage).sub(quantity('100Gi')).asInteger())
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: claim-sizes}
spec:
  policyName: claim-sizes
  validationActions: [Deny]
---
# A default of a CronJob.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cron-overlap}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs]}
  validations:
    - expression: object.spec.concurrencyPolicy != 'Allow'
      message: runs must not overlap
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cron-overlap}
spec:
  policyName: cron-overlap
  validationActions: [Deny]
---
# Two variables in a loop, wildcards and an exclusion.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: short-label-values}
spec:
  matchConstraints:
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services, namespaces]}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: [v1], operations: [CREATE, UPDATE], resources: ["*"]}
  validations:
    - expression: object.metadata.labels.all(key, value, key == 'case' || size(value) <= 3)
      message: label values are short here
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: short-label-values}
spec:
  policyName: short-label-values
  validationActions: [Deny]
---
# Names in a rule, and a binding that narrows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: named-objects}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods], resourceNames: [careless]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}
  validations:
    - expression: "false"
      message: that name is taken
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: named-objects}
spec:
  policyName: named-objects
  validationActions: [Deny]
  matchResources:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: ["*"]}
---
# An object selector.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: team-selector}
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: team, operator: DoesNotExist}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: "false"
      message: pods without a team are refused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: team-selector}
spec:
  policyName: team-selector
  validationActions: [Deny]
---
# A namespace selector, and the namespace object.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: production-only}
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {environment: production}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.?priorityClassName.hasValue()
      messageExpression: |-
        'pods in ' + namespaceObject.metadata.labels.environment + ' need a priority'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: production-only}
spec:
  policyName: production-only
  validationActions: [Deny]
---
# Match conditions, and the request.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: conditions}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: not-a-node
      expression: |-
        !('system:nodes' in request.userInfo.groups)
    - name: on-the-host
      expression: has(object.spec.hostNetwork)
  validations:
    - expression: oldObject != null
      messageExpression: request.operation + ' of ' + request.resource.resource + ' on the host network'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: conditions}
spec:
  policyName: conditions
  validationActions: [Deny]
---
# An error in a condition, unless another is false.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: failing-condition}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  matchConditions:
    - name: team
      expression: object.metadata.labels.team != ''
    - name: not-bare
      expression: object.metadata.name != 'bare'
  validations:
    - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: failing-condition}
spec:
  policyName: failing-condition
  validationActions: [Deny]
---
# An error denies.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: missing-key}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.securityContext.runAsUser > 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: missing-key}
spec:
  policyName: missing-key
  validationActions: [Deny]
---
# An error is ignored, and a false result is not.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: missing-key-ignored}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.securityContext.runAsUser > 5000
      message: use a high user ID
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: missing-key-ignored}
spec:
  policyName: missing-key-ignored
  validationActions: [Deny]
---
# An error in a variable.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: failing-variable}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: user
      expression: object.spec.securityContext.runAsUser
    - name: unused
      expression: object.nothing
  validations:
    - expression: variables.user > 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: failing-variable}
spec:
  policyName: failing-variable
  validationActions: [Deny]
---
# A message expression that fails or is empty.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: failing-message}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: has(object.spec.volumes)
      messageExpression: string(object.spec.nothing)
      message: the fixed message
    - expression: |-
        !has(object.spec.hostNetwork)
      messageExpression: |-
        ' '
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: failing-message}
spec:
  policyName: failing-message
  validationActions: [Deny]
---
# Params that are missing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: absent-params}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: absent-params}
spec:
  policyName: absent-params
  validationActions: [Deny]
  paramRef: {name: absent-params, namespace: default, parameterNotFoundAction: Deny}
---
# Each selected param is evaluated.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: selected-params}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: size(object.spec.containers) <= int(params.data.most)
      messageExpression: params.metadata.name + ' allows ' + params.data.most
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: selected-params}
spec:
  policyName: selected-params
  validationActions: [Deny]
  paramRef: {selector: {matchLabels: {limit: containers}}, parameterNotFoundAction: Allow}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: loose, namespace: default, labels: {limit: containers}}
data: {most: "9"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tight, namespace: default, labels: {limit: containers}}
data: {most: "1"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: managed-fields}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - {name: metadata, expression: object.metadata}
  validations:
    - expression: "!has(variables.metadata.managedFields)"
      message: it has managed fields
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: managed-fields}
spec: {policyName: managed-fields, validationActions: [Warn]}
