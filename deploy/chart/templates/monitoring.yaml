{{- include "manager-controller.normalize" . }}
{{- $job := include "manager-controller.job" . }}
{{- if include "manager-controller.hasServiceMonitor" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "manager-controller.metadataWith" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "manager-controller.serviceLabel" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.scrapeTimeout }}
      scrapeTimeout: {{ . }}
      {{- end }}
      {{- /* `namespace` on our series is the cluster's, and must win over the Pod's. */}}
      honorLabels: true
      relabelings:
        {{- with .Values.serviceMonitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- /* The alerts select this job, so it comes last. */}}
        - {action: replace, targetLabel: job, replacement: {{ $job }}}
      {{- with .Values.serviceMonitor.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
      {{- end }}
{{- end }}
{{- if include "manager-controller.hasPrometheusRule" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "manager-controller.metadataWith" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $alerts := .Files.Get "files/alerts.yaml" | replace `job="manager-controller"` (printf "job=%q" $job) | fromYaml }}
  {{- range $alerts.groups }}
  {{- range .rules }}
  {{- $_ := set . "labels" (merge dict $.Values.prometheusRule.alertLabels .labels) }}
  {{- if $.Values.prometheusRule.runbookBaseUrl }}
  {{- $base := trimSuffix "/" $.Values.prometheusRule.runbookBaseUrl }}
  {{- $_ := set .annotations "runbook_url" (printf "%s/%s" $base .annotations.runbook_url) }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "manager-controller.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "manager-controller.labelsWith" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  manager-controller.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
