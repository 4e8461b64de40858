{{/* The flags that the chart sets, by name. An empty one is left off the command line. */}}
{{- define "manager-controller.flags" -}}
{{- $dir := "/etc/manager-controller" -}}
{{- with .Values }}
namespace: {{ $.Release.Namespace | quote }}
manager-url: {{ .manager.url | quote }}
manager-ca-file: {{ if .manager.caSecret }}{{ $dir }}/manager-ca/ca.crt{{ end }}
manager-cert-file: {{ if .manager.clientCertSecret }}{{ $dir }}/manager-client/tls.crt{{ end }}
manager-key-file: {{ if .manager.clientCertSecret }}{{ $dir }}/manager-client/tls.key{{ end }}
watch-namespace: {{ .watchNamespace | quote }}
selector: {{ .selector | quote }}
shard: {{ .shard | quote }}
remote-kubeconfig: {{ if .remoteKubeconfig.secret }}{{ $dir }}/remote/{{ .remoteKubeconfig.key }}{{ end }}
metrics-bind-address: ":{{ .ports.metrics }}"
health-bind-address: ":{{ .ports.health }}"
webhook-bind-address: {{ if .webhook.enabled }}":{{ .ports.webhook }}"{{ end }}
webhook-cert-dir: {{ if .webhook.enabled }}{{ $dir }}/webhook{{ end }}
{{- $gates := list }}
{{- if .secretStore.enabled }}{{ $gates = append $gates "ExternalSecretStores=true" }}{{ end }}
{{- if .drills.namespaces }}{{ $gates = append $gates "RestoreDrills=true" }}{{ end }}
feature-gates: {{ join "," $gates | quote }}
drill-namespaces: {{ join "," .drills.namespaces | quote }}
secret-store-dir: {{ if .secretStore.enabled }}{{ $dir }}/secret-store{{ end }}
config: {{ if .config }}{{ $dir }}/config/config.yaml{{ end }}
{{- end }}
{{- end -}}

{{/* Volume sources, by their directory under /etc/manager-controller. No subPath: it would stop rotation. */}}
{{- define "manager-controller.volumes" -}}
{{- with .Values }}
{{- if .config }}
config: {configMap: {name: {{ include "manager-controller.name" $ }}}}
{{- end }}
{{- with .manager.caSecret }}
manager-ca: {secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
{{- end }}
{{- with .manager.clientCertSecret }}
manager-client: {secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .remoteKubeconfig.secret }}
remote: {secret: {secretName: {{ quote . }}}}
{{- end }}
{{- if .webhook.enabled }}
webhook: {secret: {secretName: {{ include "manager-controller.webhookSecret" $ | quote }}}}
{{- end }}
{{- if and .secretStore.volumes (not .secretStore.enabled) }}
{{- fail "secretStore.volumes needs secretStore.enabled." }}
{{- end }}
{{- range $namespace, $source := .secretStore.volumes }}
secret-store/{{ $namespace }}: {{ toJson $source }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A volume's name holds 63 characters, which a namespace alone can fill. */}}
{{- define "manager-controller.volumeName" -}}
{{- if contains "/" . }}secret-store-{{ sha256sum . | trunc 10 }}{{ else }}{{ . }}{{ end -}}
{{- end -}}

{{- define "manager-controller.image" -}}
{{- with .Values.image -}}
{{- $tag := .tag | default (ternary $.Chart.AppVersion "" (empty .digest)) -}}
{{ with .registry | default ($.Values.global).imageRegistry }}{{ . }}/{{ end }}{{ .repository }}{{ with $tag }}:{{ . }}{{ end }}{{ with .digest }}@{{ . }}{{ end }}
{{- end -}}
{{- end -}}

{{/*
The user and group come from the image, or on OpenShift from the platform. A volume with a file mode of its own
belongs to root and may be unreadable without an fsGroup, so it gets one unless OpenShift will choose it.
*/}}
{{- define "manager-controller.podSecurityContext" -}}
{{- $context := deepCopy .Values.podSecurityContext -}}
{{- $setsMode := regexMatch `"(defaultMode|mode)":` (toJson (list .Values.secretStore.volumes .Values.extraVolumes)) -}}
{{- if and $setsMode (not (hasKey $context "fsGroup")) (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) -}}
{{- $_ := set $context "fsGroup" 65532 -}}
{{- end -}}
{{ toYaml $context }}
{{- end -}}

{{/*
Where nodes have no zone label, the scheduler ignores all of a Pod's preferred spread constraints.
The default anti-affinity keeps the replicas on different nodes there too.
*/}}
{{- define "manager-controller.placement" -}}
{{- $ours := dict "matchLabels" (include "manager-controller.selectorLabels" . | fromYaml) -}}
{{- $apart := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $ours) -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- if not $affinity.podAntiAffinity -}}
{{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $apart)) -}}
{{- end -}}
affinity: {{ toJson $affinity }}
{{- with .Values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  {{- $defaults := dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (.labelSelector | default $ours) }}
  - {{ merge (omit . "labelSelector") $defaults | toJson }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* The container's probes and security context, with the user's values merged in. */}}
{{- define "manager-controller.containerSettings" -}}
{{- $settings := include "manager-controller.containerDefaults" . | fromYaml -}}
{{- $overrides := pick .Values "startupProbe" "livenessProbe" "readinessProbe" "securityContext" -}}
{{- range list $overrides (dict "securityContext" .Values.containerSecurityContext) -}}
{{- range $field, $value := . }}{{ $_ := mergeOverwrite (get $settings $field) (deepCopy ($value | default dict)) }}{{ end -}}
{{- end -}}
{{ toYaml $settings }}
{{- end -}}

{{- define "manager-controller.containerDefaults" -}}
startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
livenessProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 20, timeoutSeconds: 5}
readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 10, timeoutSeconds: 5}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end -}}
