image:
  # Put before the repository. Default: global.imageRegistry.
  registry: ''
  repository: manager-controller
  # Default: the chart's appVersion.
  tag: ''
  # Such as sha256:0123... It decides which image runs, whatever the tag.
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, the others stand by.
replicas: 2
# Another name for replicas, which it overrides.
replicaCount:
nameOverride: ''
fullnameOverride: ''
# On every object and Pod, but not on the CRDs, which releases share.
commonLabels: {}

# `auto` below means on, unless watchNamespace or remoteKubeconfig is set or rbac.create is false.
crds:
  # Helm never upgrades CRDs. With this, each Pod applies its own version of them as it starts.
  upgrade: auto
rbac:
  create: true
  # Adds our kinds to the built-in roles view, edit and admin.
  aggregate: auto
serviceAccount:
  create: true
  # Default: the Deployment's name. Required if create is false.
  name: ''
  annotations: {}

manager:
  url: http://scylla-manager/api/v1
  # A Secret with ca.crt, for an https URL that a private CA signed.
  caSecret: ''
  # A Secret with tls.crt and tls.key, if Manager asks for a client certificate. May be the same Secret.
  clientCertSecret: ''

# Watch one namespace. The chart then grants Roles only.
watchNamespace: ''
# A label selector for clusters. Their tasks follow.
selector: ''
# Gives this release its own Lease. Install one release per shard, all in one namespace.
shard: ''

# Watch another Kubernetes cluster through the kubeconfig in this Secret. The Lease and the state stay here.
remoteKubeconfig:
  secret: ''
  key: kubeconfig

# Credentials from files under /etc/manager-controller/secret-store/<namespace>/.
secretStore:
  enabled: false
  # A volume source for each namespace, such as
  #   db: {csi: {driver: secrets-store.csi.k8s.io, readOnly: true, volumeAttributes: {secretProviderClass: db}}}
  volumes: {}

# Restore drills. The controller may create and delete scratch clusters, their volumes and Jobs in these namespaces.
drills:
  namespaces: []

# Any other flag of the daemon, such as `poll-interval: 30s` or `log-format: json`.
config: {}
# The same as a list, such as [--poll-interval=30s].
extraArgs: []

# For an API server that cannot reach Pod addresses, and so the webhook. The ports must be free on each node.
hostNetwork: false
ports:
  metrics: 8080
  health: 8081
  webhook: 9443
service:
  labels: {}
  annotations: {}
  ipFamilyPolicy: ''
  ipFamilies: []

webhook:
  enabled: false
  # Ignore lets objects through unchecked while no replica is up.
  failurePolicy: Ignore
  timeoutSeconds: 5
  # The cert-manager issuer of its certificate, such as {kind: ClusterIssuer, name: internal}. Default: a private CA.
  issuerRef: {}
  # Without cert-manager: a Secret with tls.crt and tls.key for <name>.<namespace>.svc, and its CA as PEM.
  existingSecret: ''
  caBundle: ''

# `auto` for these two means on where the Prometheus operator's kinds are served.
serviceMonitor:
  enabled: auto
  interval: 30s
  scrapeTimeout: ''
  labels: {}
  relabelings: []
  metricRelabelings: []
# The alerts of files/alerts.yaml. They select the job label that the ServiceMonitor sets.
prometheusRule:
  enabled: auto
  labels: {}
  # On every alert, such as `team: db` for routing.
  alertLabels: {}
  # Where this project's files are browsed. It is put before the path in each alert's runbook_url.
  runbookBaseUrl: ''
# files/dashboard.json, in a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: '1'

networkPolicy:
  enabled: false
  # Who may scrape the metrics, and who may call the webhook, as NetworkPolicy peers. Empty: anyone.
  metricsFrom: []
  webhookFrom: []
  # Egress rules, which must reach the API server and Manager. DNS is added. Empty: anywhere.
  egress: []

# No CPU limit: a throttled leader could miss its Lease renewal.
resources:
  requests:
    cpu: 20m
    memory: 160Mi
# No user or group here: the image has its own, and OpenShift picks another. A parent chart could not remove them.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
# Merged into the container's own. The second is another name for the first.
securityContext: {}
containerSecurityContext: {}
# Each is merged into the chart's own probe, such as {timeoutSeconds: 10}.
startupProbe: {}
livenessProbe: {}
readinessProbe: {}
podDisruptionBudget:
  enabled: true
  # Give one at most. Default: maxUnavailable 1.
  minAvailable:
  maxUnavailable:
deploymentAnnotations: {}
strategy: {}
revisionHistoryLimit:
# The daemon drains and releases its Lease within 10 s.
terminationGracePeriodSeconds: 15
# The same as serviceAccount.annotations.
serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
# A list of name and value, or a map.
env:
# Added to env.
extraEnv:
envFrom: []
initContainers: []
extraContainers: []
extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
# Each gets maxSkew 1, ScheduleAnyway and this release's Pods, unless it says otherwise.
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
  - topologyKey: kubernetes.io/hostname
priorityClassName: ''
runtimeClassName: ''
schedulerName: ''
# Default: ClusterFirstWithHostNet with hostNetwork, so that Manager's name resolves.
dnsPolicy: ''
dnsConfig: {}
hostAliases: []
# More manifests to install, as objects or text. Each is rendered as a template.
extraObjects: []
