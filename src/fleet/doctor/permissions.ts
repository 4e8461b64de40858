/** Checks the permissions of the daemon's service account with SubjectAccessReviews, which store nothing. */
import { EVENTS } from '../../clientset/recorder.ts';
import {
  type Clientset,
  CONFIG_MAPS,
  type KubeObject,
  NAMESPACES,
  type Resource,
  SECRETS,
} from '../../clientset/types.ts';
import { DRILL_CONTROLLER, POLICY_CONTROLLER } from '../../kinds/controller-names.ts';
import { MANAGER_DRILLS } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_POLICIES } from '../../kinds/managerpolicy/schema.ts';
import { MANAGER_TASKS } from '../../kinds/managertask/schema.ts';
import { getLeaseName, LEASES } from '../../leaderelection/lock.ts';
import { STATE_CONFIG_MAP_NAME } from '../../model/index.ts';
import { isOnlyObserved } from '../../observer/desired/source-kind.ts';
import { isResourceRequired } from '../../observer/required-resources.ts';
import { getWatchedKinds, type PlanSettings } from '../../observer/settings.ts';
import { INVENTORY_CONFIG_MAP_NAMES } from '../../state/inventory-records.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { buildFailure, buildPass, buildSkip, type CheckContext, type Finding, formatList } from './check.ts';
import type { DaemonInstance } from './daemon.ts';

interface AccessReview extends KubeObject {
  readonly spec: object;
  readonly status?: { readonly allowed?: boolean };
}

const ACCESS_REVIEWS: Resource<AccessReview> = {
  apiVersion: 'authorization.k8s.io/v1',
  kind: 'SubjectAccessReview',
  plural: 'subjectaccessreviews',
};
const READ_VERBS = ['get', 'list', 'watch'];

interface AccessRule {
  readonly resource: Resource;
  readonly verbs: readonly string[];
  /** Undefined for all namespaces. */
  readonly namespace?: string;
  /** Undefined for all names. */
  readonly names?: readonly string[];
  readonly subresource?: 'status';
}

function listLocalRules({ namespace, shard }: PlanSettings): AccessRule[] {
  return [
    { resource: LEASES, verbs: ['create'] },
    { resource: LEASES, verbs: ['get', 'update'], names: [getLeaseName(shard)] },
    { resource: CONFIG_MAPS, verbs: ['create'] },
    { resource: CONFIG_MAPS, verbs: [...READ_VERBS, 'patch'], names: [STATE_CONFIG_MAP_NAME] },
    { resource: CONFIG_MAPS, verbs: ['get', 'patch'], names: INVENTORY_CONFIG_MAP_NAMES },
    { resource: EVENTS, verbs: ['create', 'patch'] },
  ].map((rule) => ({ ...rule, namespace }));
}

/** Omits the rules of kinds that the daemon does not need, such as those whose CRD is not installed. */
async function listWatchRules({ watched, settings, signal }: CheckContext): Promise<AccessRule[]> {
  const { watchNamespace: namespace, controllers } = settings;
  const buildStatusRule = (resource: Resource): AccessRule => ({
    resource,
    verbs: ['patch'],
    subresource: 'status',
  });
  const kindRules = new Map<Resource, AccessRule[]>(
    getWatchedKinds(settings).map((kind) => [
      kind.resource,
      isOnlyObserved(kind) ? [] : [buildStatusRule(kind.resource)],
    ]),
  );
  if (controllers.has(DRILL_CONTROLLER)) kindRules.set(MANAGER_DRILLS, [buildStatusRule(MANAGER_DRILLS)]);
  if (controllers.has(POLICY_CONTROLLER) && !namespace) {
    kindRules.set(MANAGER_POLICIES, [
      buildStatusRule(MANAGER_POLICIES),
      { resource: MANAGER_TASKS, verbs: ['create', 'patch', 'delete'] },
      { resource: NAMESPACES, verbs: READ_VERBS },
    ]);
  }
  const requiredRules = await mapParallel([...kindRules], async ([resource, rules]) =>
    (await isResourceRequired(watched, settings, resource, { namespace }, signal))
      ? [{ resource, verbs: READ_VERBS }, ...rules]
      : [],
  );
  return [
    { resource: SECRETS, verbs: READ_VERBS },
    { resource: EVENTS, verbs: ['create', 'patch'] },
    ...requiredRules.flat(),
  ].map((rule) => ({ ...rule, namespace }));
}

const getApiGroup = ({ apiVersion }: Resource): string => apiVersion.split('/').slice(0, -1).join();

/** Returns `rules` with only the verbs that are denied for any of their names, and without those that are fully allowed. */
async function findDeniedRules(
  kube: Clientset,
  account: { readonly namespace: string; readonly name: string },
  rules: readonly AccessRule[],
  signal: AbortSignal,
): Promise<AccessRule[]> {
  const user = `system:serviceaccount:${account.namespace}:${account.name}`;
  const groups = [
    'system:authenticated',
    'system:serviceaccounts',
    `system:serviceaccounts:${account.namespace}`,
  ];
  const reviewedRules = await mapParallel(rules, async (rule) => {
    const { resource, verbs, names = [undefined], ...scope } = rule;
    const deniedVerbs: string[] = [];
    for (const verb of verbs) {
      const attributes = { ...scope, verb, group: getApiGroup(resource), resource: resource.plural };
      const reviews = await mapParallel<string | undefined, AccessReview>(names, (name) => {
        const spec = { user, groups, resourceAttributes: { ...attributes, name } };
        return kube.resource(ACCESS_REVIEWS).create({ metadata: { name: '' }, spec }, { signal });
      });
      if (reviews.some(({ status }) => !status?.allowed)) deniedVerbs.push(verb);
    }
    return { ...rule, verbs: deniedVerbs };
  });
  return reviewedRules.filter(({ verbs }) => verbs.length > 0);
}

/** As `kubectl create role --resource` takes it. */
function formatResource({ resource, subresource }: AccessRule): string {
  return (
    [resource.plural, getApiGroup(resource)].filter(Boolean).join('.') +
    (subresource ? `/${subresource}` : '')
  );
}

/** The role's name includes the verbs and the first object name, so that the commands of different findings never conflict. */
function buildGrantCommand(rule: AccessRule, namespace: string, account: string): string {
  const { resource, subresource, verbs, names } = rule;
  const roleName = [account, namespace, resource.plural, subresource, names?.[0], ...verbs]
    .filter(Boolean)
    .join('-');
  const [create, kind] = rule.namespace
    ? [`kubectl -n ${rule.namespace} create`, 'role']
    : ['kubectl create', 'clusterrole'];
  return (
    `${create} ${kind} ${roleName} --verb=${verbs.join()} --resource=${formatResource(rule)}${(names ?? []).map((name) => ` --resource-name=${name}`).join('')}` +
    ` && ${create} ${kind}binding ${roleName} --${kind}=${roleName} --serviceaccount=${namespace}:${account}`
  );
}

/** `serviceAccount` overrides that of the instance's Pod. */
export async function checkPermissions(
  { leadership, pods: [pod] }: DaemonInstance,
  serviceAccount: string | undefined,
  context: CheckContext,
): Promise<Finding[]> {
  const name = serviceAccount ?? pod?.serviceAccount;
  if (!name) return [buildSkip('NoServiceAccount', 'found no Pod of the daemon; pass --service-account')];
  const settings = {
    ...context.settings,
    shard: leadership.shard,
    watchNamespace: pod?.flags.get('watch-namespace') ?? context.settings.watchNamespace,
  };
  const { namespace } = settings;
  const isRemote = settings.remoteServer !== undefined || pod?.flags.has('remote-kubeconfig');
  const rules = [
    ...listLocalRules(settings),
    ...(isRemote ? [] : await listWatchRules({ ...context, settings })),
  ];
  const deniedRules = await findDeniedRules(context.local, { namespace, name }, rules, context.signal);

  const title = `ServiceAccount ${namespace}/${name}`;
  const findings = deniedRules.map((rule) =>
    buildFailure(
      'PermissionMissing',
      `${title} may not ${rule.verbs.join(', ')} ${formatResource(rule)}${rule.names ? ` (${formatList(rule.names)})` : ''} in ${rule.namespace ?? 'all namespaces'}`,
      `Upgrade the chart with rbac.create=true, or run: ${buildGrantCommand(rule, namespace, name)}`,
    ),
  );
  if (findings.length === 0) findings.push(buildPass(`${title} has the permissions that the daemon needs`));
  if (isRemote) findings.push(buildSkip('RemoteCluster', 'the user of --remote-kubeconfig is not checked'));
  return findings;
}
