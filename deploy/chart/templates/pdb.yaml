{{- include "manager-controller.normalize" . }}
{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "manager-controller.metadata" . | nindent 2 }}
spec:
  {{- $limits := dict }}
  {{- range $field, $value := omit .Values.podDisruptionBudget "enabled" }}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $limits $field $value }}{{ end }}
  {{- end }}
  {{- if gt (len $limits) 1 }}
  {{- fail "podDisruptionBudget: give minAvailable or maxUnavailable, not both." }}
  {{- end }}
  {{- /* Unlike minAvailable, the default cannot block a drain when there is one replica. */}}
  {{- $limits | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  {{- /* Without this, Pods that are not ready would block it all the same. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "manager-controller.selectorLabels" . | nindent 6 }}
{{- end }}
