{{- include "manager-controller.normalize" . }}
{{- if include "manager-controller.grantsWatchRights" . }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
{{- $name := include "manager-controller.qualifiedName" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [scylla.scylladb.com]
    resources: [scyllaclusters, scylladbdatacenters, scylladbclusters, scylladbmanagertasks]
    verbs: [get, list, watch]
  - apiGroups: [scylla.scylladb.com]
    resources: [scyllaclusters/status]
    verbs: [patch]
  - apiGroups: [manager-controller.io]
    resources: [managerclusters, managerclusterconfigs, managertasks, managerrestores]
    verbs: [get, list, watch]
  - apiGroups: [manager-controller.io]
    resources: [managerclusters/status, managerclusterconfigs/status, managertasks/status, managerrestores/status]
    verbs: [patch]
  {{- /* A ManagerPolicy belongs to no namespace, so a Role cannot grant it. */}}
  {{- if not .Values.watchNamespace }}
  - apiGroups: [manager-controller.io]
    resources: [managerpolicies]
    verbs: [get, list, watch]
  - apiGroups: [manager-controller.io]
    resources: [managerpolicies/status]
    verbs: [patch]
  - apiGroups: [manager-controller.io]
    resources: [managertasks]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "manager-controller.serviceAccountName" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
