{{- include "manager-controller.normalize" . }}
{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "manager-controller.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "manager-controller.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* The probes need no rule, since a Pod's own node can always reach it. */}}
  ingress:
    - ports: [{protocol: TCP, port: {{ .Values.ports.metrics }}}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- if .Values.webhook.enabled }}
    - ports: [{protocol: TCP, port: {{ .Values.ports.webhook }}}]
      {{- with $policy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  egress:
    {{- with $policy.egress }}
    {{- /* DNS. OpenShift's listens on 5353. */}}
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}, {protocol: UDP, port: 5353}, {protocol: TCP, port: 5353}]
    {{- toYaml . | nindent 4 }}
    {{- else }}
    {{- /* The chart cannot know the addresses of the API server and Manager, and a wrong guess would cut them off. */}}
    - {}
    {{- end }}
{{- end }}
