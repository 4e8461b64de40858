{{- include "manager-controller.normalize" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "manager-controller.metadataWith" (list . (merge (include "manager-controller.serviceLabel" . | fromYaml) .Values.service.labels)) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- range $field := list "ipFamilyPolicy" "ipFamilies" }}
  {{- with get $.Values.service $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "manager-controller.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
