{{/* Under an alias, the chart's name is the alias. That is often camelCase, which an object's name cannot be. */}}
{{- define "manager-controller.name" -}}
{{- include "manager-controller.normalize" . -}}
{{- $chart := regexReplaceAll "([a-z0-9])([A-Z])" .Chart.Name "${1}-${2}" | lower | replace "_" "-" -}}
{{- $chart = .Values.nameOverride | default $chart -}}
{{- $default := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- $name := .Values.fullnameOverride | default $default | trunc 63 | trimSuffix "-" -}}
{{- if eq $name "scylla-manager-controller" -}}
{{- fail "The Deployment must not be named scylla-manager-controller: scylla-operator 1.18 to 1.20 refuse to start while one exists. Choose another release name, or set fullnameOverride." -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* For what lives outside the release's namespace, where a release of the same name in another could clash. */}}
{{- define "manager-controller.qualifiedName" -}}
{{ include "manager-controller.name" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "manager-controller.job" -}}
{{ .Release.Namespace }}/{{ include "manager-controller.name" . }}
{{- end -}}

{{- define "manager-controller.serviceAccountName" -}}
{{- include "manager-controller.normalize" . -}}
{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) -}}
{{- fail "serviceAccount.create is false, so serviceAccount.name must name the account to use. The chart will not fall back on `default`, since every Pod in the namespace could then read Secrets." -}}
{{- end -}}
{{ .Values.serviceAccount.name | default (include "manager-controller.name" .) }}
{{- end -}}

{{/* Selects Pods. A Deployment's selector cannot change, so neither can these. */}}
{{- define "manager-controller.selectorLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Selects the Service. Argo CD and Flux can overwrite an object's app.kubernetes.io labels, though not a Pod's. */}}
{{- define "manager-controller.serviceLabel" -}}
manager-controller.io/metrics-of: {{ include "manager-controller.name" . | quote }}
{{- end -}}

{{/* Takes (list $ more). `more` wins over commonLabels, and neither can change the selector's labels. */}}
{{- define "manager-controller.labelsWith" -}}
{{- $root := first . -}}
{{- include "manager-controller.normalize" $root -}}
{{- $labels := dict "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- range list $root.Values.commonLabels (last .) (include "manager-controller.selectorLabels" $root | fromYaml) -}}
{{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- end -}}
{{ toYaml $labels }}
{{- end -}}

{{- define "manager-controller.labels" -}}
{{ include "manager-controller.labelsWith" (list . dict) }}
{{- end -}}

{{/* Takes (list $ moreLabels). */}}
{{- define "manager-controller.metadataWith" -}}
name: {{ include "manager-controller.name" (first .) }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "manager-controller.labelsWith" . | nindent 2 }}
{{- end -}}

{{- define "manager-controller.metadata" -}}
{{ include "manager-controller.metadataWith" (list . dict) }}
{{- end -}}

{{- define "manager-controller.webhookSecret" -}}
{{ .Values.webhook.existingSecret | default (printf "%s-webhook" (include "manager-controller.name" .)) }}
{{- end -}}

{{/* The rest are conditions: "true", or empty. */}}

{{/* With a remote kubeconfig, its user needs the rights over there, and we need none here. */}}
{{- define "manager-controller.grantsWatchRights" -}}
{{- include "manager-controller.normalize" . -}}
{{- if and .Values.rbac.create (not .Values.remoteKubeconfig.secret) }}true{{ end -}}
{{- end -}}

{{/* Takes (list $ setting). `auto` is on if the release has ClusterRoles anyway, and so needs no stronger installer. */}}
{{- define "manager-controller.isOn" -}}
{{- $root := first . -}}
{{- $setting := toString (last .) -}}
{{- $clusterWide := and (include "manager-controller.grantsWatchRights" $root) (not $root.Values.watchNamespace) -}}
{{- if or (eq $setting "true") (and (eq $setting "auto") $clusterWide) }}true{{ end -}}
{{- end -}}

{{- define "manager-controller.upgradesCrds" -}}
{{ include "manager-controller.isOn" (list . .Values.crds.upgrade) }}
{{- end -}}

{{- define "manager-controller.hasServiceMonitor" -}}
{{- $setting := toString .Values.serviceMonitor.enabled -}}
{{- $isServed := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" -}}
{{- if or (eq $setting "true") (and (eq $setting "auto") $isServed) }}true{{ end -}}
{{- end -}}

{{/* `auto` needs the ServiceMonitor too: without the job that it sets, ManagerControllerNoLeader would always fire. */}}
{{- define "manager-controller.hasPrometheusRule" -}}
{{- $setting := toString .Values.prometheusRule.enabled -}}
{{- $isServed := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" -}}
{{- if or (eq $setting "true") (and (eq $setting "auto") $isServed (include "manager-controller.hasServiceMonitor" .)) }}true{{ end -}}
{{- end -}}

{{/* The names of the ConfigMaps in which the daemon stores its listings of the buckets and its health records, as a list. */}}
{{- define "manager-controller.inventoryConfigMaps" -}}
{{- $names := list }}
{{- range until 32 }}{{ $names = append $names (print "scylla-manager-controller-inventory-" .) }}{{ end }}
{{- toJson $names }}
{{- end }}
