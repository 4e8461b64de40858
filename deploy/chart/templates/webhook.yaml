{{- include "manager-controller.normalize" . }}
{{- with .Values.webhook }}
{{- if .enabled }}
{{- if $.Values.remoteKubeconfig.secret }}
{{- fail "webhook.enabled cannot go with remoteKubeconfig: the webhook would check this cluster, not the watched one." }}
{{- end }}
{{- if ne (empty .existingSecret) (empty .caBundle) }}
{{- fail "webhook.existingSecret and webhook.caBundle go together." }}
{{- end }}
{{- $name := include "manager-controller.name" $ }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "manager-controller.qualifiedName" $ }}
  labels:
    {{- include "manager-controller.labels" $ | nindent 4 }}
  {{- if not .existingSecret }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  - name: validate.manager-controller.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .failurePolicy }}
    timeoutSeconds: {{ .timeoutSeconds }}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}, path: /validate, port: 443}
      {{- with .caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    {{- with $.Values.watchNamespace }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
    {{- end }}
    rules:
      - apiGroups: [scylla.scylladb.com]
        apiVersions: [v1]
        resources: [scyllaclusters]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [scylla.scylladb.com]
        apiVersions: [v1alpha1]
        resources: [scylladbdatacenters, scylladbclusters]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [manager-controller.io]
        apiVersions: [v1alpha1]
        resources: [managerclusters, managerclusterconfigs, managertasks, managerrestores, managerpolicies, managerdrills]
        operations: [CREATE, UPDATE, DELETE]
{{- end }}
{{- end }}
