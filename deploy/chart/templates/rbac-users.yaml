{{- include "manager-controller.normalize" . }}
{{- if and .Values.rbac.create (include "manager-controller.isOn" (list . .Values.rbac.aggregate)) }}
{{- /*
Kubernetes adds these to its own roles, and gives edit what view has, and admin what edit has. Writing is split
because a cluster's object or config sends Secrets to a host, and a restore or a drill overwrites a database.
A ManagerPolicy reaches every namespace, so none of them writes it.
*/}}
{{- $write := list "create" "update" "patch" "delete" "deletecollection" }}
{{- $roles := dict
  "view" (dict "verbs" (list "get" "list" "watch") "resources" (list "managerclusters" "managerclusterconfigs" "managertasks" "managerrestores" "managerdrills" "managerpolicies"))
  "edit" (dict "verbs" $write "resources" (list "managertasks"))
  "admin" (dict "verbs" $write "resources" (list "managerclusters" "managerclusterconfigs" "managerrestores" "managerdrills"))
}}
{{- range $role, $rule := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "manager-controller.qualifiedName" $ }}:{{ $role }}
  labels:
    {{- include "manager-controller.labelsWith" (list $ (dict (print "rbac.authorization.k8s.io/aggregate-to-" $role) "true")) | nindent 4 }}
rules:
  - apiGroups: [manager-controller.io]
    resources: {{ toJson $rule.resources }}
    verbs: {{ toJson $rule.verbs }}
{{- end }}
{{- /* Manager's API has no authentication and shows agent tokens, so this role is neither bound nor aggregated. */}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "manager-controller.name" . }}:manager-api
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "manager-controller.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["http:scylla-manager:80"]
    verbs: [get, create, update, delete]
  {{- /* `status` reads whether a daemon leads, and what it found in the buckets. */}}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ include "manager-controller.inventoryConfigMaps" . }}
    verbs: [get]
  {{- /* `recovery export`, `restore` and `snapshots` read each cluster's earlier IDs. */}}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [scylla-manager-controller-state]
    verbs: [get]
{{- end }}
