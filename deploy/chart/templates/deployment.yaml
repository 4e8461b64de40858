{{- include "manager-controller.normalize" . }}
{{- $volumes := include "manager-controller.volumes" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "manager-controller.metadata" . | nindent 2 }}
  {{- with .Values.deploymentAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if not (kindIs "invalid" .Values.revisionHistoryLimit) }}
  revisionHistoryLimit: {{ .Values.revisionHistoryLimit }}
  {{- end }}
  {{- if .Values.strategy }}
  strategy: {{ toJson .Values.strategy }}
  {{- else if .Values.hostNetwork }}
  {{- /* A new Pod cannot share a node's ports with an old one, and there may be no other node. */}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "manager-controller.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "manager-controller.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- if or .Values.config .Values.podAnnotations }}
      annotations:
        {{- with .Values.config }}
        {{- /* The daemon reads its config file once, so a change must roll the Pods. */}}
        checksum/config: {{ toYaml . | sha256sum | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "manager-controller.serviceAccountName" . }}
      {{- /* An account that the user made may have this off. */}}
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.dnsPolicy | default (ternary "" "ClusterFirstWithHostNet" (not .Values.hostNetwork)) }}
      dnsPolicy: {{ . }}
      {{- end }}
      securityContext:
        {{- include "manager-controller.podSecurityContext" . | nindent 8 }}
      {{- range $field := list
        "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" "runtimeClassName" "schedulerName"
        "hostNetwork" "dnsConfig" "hostAliases" "initContainers"
      }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- include "manager-controller.placement" . | nindent 6 }}
      containers:
        - name: manager-controller
          image: {{ include "manager-controller.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- range $flag, $value := include "manager-controller.flags" . | fromYaml }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- if include "manager-controller.upgradesCrds" . }}
            - --install-crds=true
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ .Values.ports.webhook }}}
            {{- end }}
          {{- include "manager-controller.containerSettings" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if or $volumes .Values.extraVolumeMounts }}
          volumeMounts:
            {{- range $directory, $_ := $volumes }}
            - name: {{ include "manager-controller.volumeName" $directory }}
              mountPath: /etc/manager-controller/{{ $directory }}
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if or $volumes .Values.extraVolumes }}
      volumes:
        {{- range $directory, $source := $volumes }}
        - name: {{ include "manager-controller.volumeName" $directory }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
