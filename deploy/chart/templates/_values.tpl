{{/*
Brings .Values into one form, in place, so that the templates need not know the other ways to write a value.
Helm gives templates no order to rely on, so each begins by including this. A second call changes nothing.
*/}}
{{- define "manager-controller.normalize" -}}
{{- $values := .Values }}
{{- range $key, $default := include "manager-controller.fallbacks" . | fromYaml }}
  {{- if kindIs "invalid" (index $values $key) }}
    {{- $_ := set $values $key $default }}
  {{- else if kindIs "map" $default }}
    {{- range $field, $value := $default }}
      {{- if kindIs "invalid" (index $values $key $field) }}
        {{- $_ := set (index $values $key) $field $value }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $key := list "nameOverride" "fullnameOverride" "watchNamespace" "shard" }}
  {{- $_ := set $values $key (include "manager-controller.text" (index $values $key)) }}
{{- end }}
{{- $_ := set $values.image "tag" (include "manager-controller.text" $values.image.tag) }}

{{- range $map := list
  $values.commonLabels $values.podLabels $values.podAnnotations $values.nodeSelector
  $values.serviceAccountAnnotations $values.serviceAccount.annotations $values.serviceMonitor.labels
  $values.prometheusRule.labels $values.prometheusRule.alertLabels $values.dashboard.labels
  $values.deploymentAnnotations $values.service.labels $values.service.annotations
}}
  {{- range $key, $value := $map }}
    {{- if kindIs "invalid" $value }}
      {{- $_ := unset $map $key }}
    {{- else }}
      {{- $_ := set $map $key (include "manager-controller.text" $value) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $map := list $values.podSecurityContext $values.config }}
  {{- range $key, $value := $map }}
    {{- if kindIs "invalid" $value }}{{ $_ := unset $map $key }}{{ end }}
  {{- end }}
{{- end }}

{{- if not (kindIs "invalid" $values.replicaCount) }}{{ $_ := set $values "replicas" $values.replicaCount }}{{ end }}

{{- /* As keys of config, these get its checks. */}}
{{- range $values.extraArgs }}
  {{- $parts := splitn "=" 2 (trimPrefix "--" .) }}
  {{- if hasKey $values.config $parts._0 }}
    {{- fail (printf "extraArgs: --%s is given twice, there or in config. Join the items of a list with commas." $parts._0) }}
  {{- end }}
  {{- $_ := set $values.config $parts._0 (ternary $parts._1 true (contains "=" .)) }}
{{- end }}
{{- $_ := set $values "extraArgs" list }}

{{- $secrets := list }}
{{- range concat ($values.imagePullSecrets | default list) (($values.global).imagePullSecrets | default list) }}
  {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end }}
{{- $_ := set $values "imagePullSecrets" (uniq $secrets) }}

{{- $variables := list }}
{{- range $source := list $values.env $values.extraEnv }}
  {{- if kindIs "map" $source }}
    {{- range $name, $value := $source }}
      {{- if not (kindIs "invalid" $value) }}
        {{- $variables = append $variables (dict "name" $name "value" $value) }}
      {{- end }}
    {{- end }}
  {{- else }}
    {{- $variables = concat $variables ($source | default list) }}
  {{- end }}
{{- end }}
{{- $_ := set $values "env" $variables }}
{{- $_ := set $values "extraEnv" list }}
{{- range $values.env }}
  {{- if hasKey . "value" }}{{ $_ := set . "value" (include "manager-controller.text" .value) }}{{ end }}
{{- end }}
{{- end -}}

{{/* A scalar as text. JSON writes a large whole number in full, where toString would give 2.0260101e+07. */}}
{{- define "manager-controller.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/*
A key with nothing under it is null, and for a null Helm removes the default of values.yaml as well.
These are the defaults that the templates cannot do without. A test holds them to values.yaml.
*/}}
{{- define "manager-controller.fallbacks" -}}
image: {repository: manager-controller, pullPolicy: IfNotPresent}
replicas: 2
manager: {url: http://scylla-manager/api/v1}
selector: ""
remoteKubeconfig: {key: kubeconfig}
secretStore: {}
drills: {namespaces: []}
crds: {upgrade: auto}
rbac: {create: true, aggregate: auto}
serviceAccount: {create: true, annotations: {}}
webhook: {failurePolicy: Ignore, timeoutSeconds: 5}
serviceMonitor: {enabled: auto, interval: 30s, labels: {}}
prometheusRule: {enabled: auto, labels: {}, alertLabels: {}}
dashboard: {labels: {}}
networkPolicy: {}
podDisruptionBudget: {enabled: true}
podSecurityContext: {}
commonLabels: {}
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
config: {}
ports: {metrics: 8080, health: 8081, webhook: 9443}
service: {labels: {}, annotations: {}}
terminationGracePeriodSeconds: 15
serviceAccountAnnotations: {}
{{- end -}}
