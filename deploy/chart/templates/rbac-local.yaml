{{- include "manager-controller.normalize" . }}
{{- $name := include "manager-controller.name" . }}
{{- $account := include "manager-controller.serviceAccountName" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
  {{- with merge dict .Values.serviceAccount.annotations .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "manager-controller.metadata" . | nindent 2 }}
rules:
  {{- /* RBAC cannot limit `create` to a name. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [scylla-manager-controller-lock{{ with .Values.shard }}-{{ . }}{{ end }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  {{- /* The daemon creates this one. Its UID marks what we own, so it must outlive any release. */}}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [scylla-manager-controller-state]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ include "manager-controller.inventoryConfigMaps" . }}
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "manager-controller.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
