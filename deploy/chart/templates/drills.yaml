{{- include "manager-controller.normalize" . }}
{{- if and .Values.drills.namespaces (include "manager-controller.grantsWatchRights" .) }}
{{- $name := printf "%s.drills" (include "manager-controller.qualifiedName" .) }}
{{- $account := include "manager-controller.serviceAccountName" . }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
{{- /* A drill in a namespace that is not listed is only read, so that its status can say why it never runs. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}-status
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [manager-controller.io]
    resources: [managerdrills]
    verbs: [get, list, watch]
  - apiGroups: [manager-controller.io]
    resources: [managerdrills/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}-status
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-status}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- range uniq .Values.drills.namespaces }}
{{- if and $.Values.watchNamespace (ne . $.Values.watchNamespace) }}
{{- fail (printf "drills.namespaces: %s is not the watchNamespace, so no drill could run there." .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "manager-controller.labels" $ | nindent 4 }}
rules:
  - apiGroups: [scylla.scylladb.com]
    resources: [scyllaclusters]
    verbs: [create, delete]
  - apiGroups: [manager-controller.io]
    resources: [managerrestores]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, create, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, create, delete]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "manager-controller.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
{{- /* RBAC cannot limit a right to objects with a label, so this does. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range $group, $resource := dict "scylla.scylladb.com" "scyllaclusters" "manager-controller.io" "managerrestores" "" "persistentvolumeclaims" "batch" "jobs" "networking.k8s.io" "networkpolicies" }}
      - apiGroups: [{{ quote $group }}]
        apiVersions: ["*"]
        resources: [{{ $resource }}]
        operations: [CREATE, UPDATE, DELETE]
      {{- end }}
  matchConditions:
    - name: sent-by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
    - name: subject
      expression: "request.operation == 'CREATE' ? object : oldObject"
  validations:
    {{- /* An update is evaluated against the object as it was, so the label cannot be added to one that lacks it. */}}
    - expression: has(variables.subject.metadata.labels) && 'manager-controller.io/drill' in variables.subject.metadata.labels
      message: manager-controller may create, change or delete only objects that have the label manager-controller.io/drill
      reason: Forbidden
    {{- /* A NetworkPolicy that selected other Pods could cut a live cluster off, or open it. */}}
    - expression: >-
        request.operation == 'DELETE' || request.resource.resource != 'networkpolicies' ||
        (has(object.spec.podSelector.matchLabels) && 'manager-controller.io/drill' in object.spec.podSelector.matchLabels)
      message: a NetworkPolicy of manager-controller may select only Pods that have the label manager-controller.io/drill
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
