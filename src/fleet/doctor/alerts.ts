/** Checks that the Prometheus operator has the shipped alerts and scrapes the daemon. */
import { GROUP } from '../../api/names.ts';
import { hasStatusCode } from '../../clientset/api-error.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import { toSelector } from '../../kinds/managerpolicy/changes.ts';
import type { LabelSelector } from '../../kinds/managerpolicy/schema.ts';
import { matchesSelector } from '../../util/kube-syntax.ts';
import { buildPass, buildSkip, buildWarning, type CheckContext, type Finding } from './check.ts';

/** The fields that are read of a PrometheusRule, a ServiceMonitor or a Prometheus. */
interface MonitoringObject extends KubeObject {
  readonly spec?: {
    readonly groups?: readonly { readonly rules?: readonly { readonly alert?: string }[] }[];
    readonly selector?: LabelSelector;
    readonly ruleSelector?: LabelSelector;
    readonly serviceMonitorSelector?: LabelSelector;
  };
}

const defineResource = (kind: string, plural: string): Resource<MonitoringObject> => ({
  apiVersion: 'monitoring.coreos.com/v1',
  kind,
  plural,
});
const PROMETHEUS_RULES = defineResource('PrometheusRule', 'prometheusrules');
const PROMETHEUSES = defineResource('Prometheus', 'prometheuses');

const REQUIRED_OBJECTS = [
  {
    resource: PROMETHEUS_RULES,
    chartValue: 'prometheusRule',
    selectorField: 'ruleSelector',
    monitorsController: ({ spec }: MonitoringObject) =>
      spec?.groups?.some(({ rules }) => rules?.some(({ alert }) => alert === 'ManagerBackupOverdue')),
  },
  {
    resource: defineResource('ServiceMonitor', 'servicemonitors'),
    chartValue: 'serviceMonitor',
    selectorField: 'serviceMonitorSelector',
    monitorsController: ({ spec }: MonitoringObject) =>
      spec?.selector?.matchLabels?.[`${GROUP}/metrics-of`] !== undefined,
  },
] as const;

/** Lists all namespaces, or only the daemon's if the user may not. Empty if `resource` is not served. */
async function listObjects(
  resource: Resource<MonitoringObject>,
  { local, settings, clock, signal }: CheckContext,
): Promise<readonly MonitoringObject[]> {
  if (!(await local.isServed(resource, { signal }))) return [];
  const listNamespace = (namespace?: string): Promise<readonly MonitoringObject[]> =>
    listOnce(local.resource(resource), { selection: { namespace }, clock }, signal);
  return listNamespace().catch((error: unknown) => {
    if (hasStatusCode(error, 403)) return listNamespace(settings.namespace);
    throw error;
  });
}

async function checkRequiredObject(
  { resource, chartValue, selectorField, monitorsController }: (typeof REQUIRED_OBJECTS)[number],
  servers: readonly MonitoringObject[],
  context: CheckContext,
): Promise<Finding> {
  const { kind } = resource;
  const objects = (await listObjects(resource, context)).filter(monitorsController);
  const [first] = objects;
  if (!first) {
    const remedy = `Upgrade the chart with --set ${chartValue}.enabled=true`;
    return buildWarning(
      `${kind}Missing`,
      `the chart's ${kind} is not installed, so a failed backup pages no one`,
      remedy,
    );
  }
  const title = `${kind} ${first.metadata.namespace}/${first.metadata.name}`;
  // A Prometheus without the selector selects nothing.
  const selectors = servers.flatMap(({ spec }) => spec?.[selectorField] ?? []);
  const isSelected = selectors.some((selector) =>
    objects.some(({ metadata }) => matchesSelector(toSelector(selector), metadata.labels ?? {})),
  );
  if (isSelected || selectors.length === 0) return buildPass(`${title} is installed`);
  return buildWarning(
    `${kind}NotSelected`,
    `the ${selectorField} of no Prometheus matches the labels of ${title}`,
    `Set the chart's ${chartValue}.labels to match ${JSON.stringify(selectors[0])}`,
  );
}

export async function checkAlerts(context: CheckContext): Promise<Finding[]> {
  if (!(await context.local.isServed(PROMETHEUS_RULES, { signal: context.signal }))) {
    const message =
      "the Prometheus operator is not installed; verify that your Prometheus loads the chart's files/alerts.yaml";
    return [buildSkip('NoPrometheusOperator', message)];
  }
  const servers = await listObjects(PROMETHEUSES, context).catch((error: unknown) => {
    if (hasStatusCode(error, 403)) return [];
    throw error;
  });
  return Promise.all(REQUIRED_OBJECTS.map((required) => checkRequiredObject(required, servers, context)));
}
