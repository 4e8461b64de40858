/** `describe`: finds what its argument names, and prints that. */
import { hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { NameNotFoundError, parseObjectReference } from '../../fleet/object-names.ts';
import { type ClusterMatch, matchCluster } from '../../fleet/resolve-cluster.ts';
import { describeTask } from '../../fleet/task-description.ts';
import {
  findRestoreStep,
  matchTask,
  parseManagerTaskName,
  requireTaskTarget,
  type TaskMatch,
} from '../../fleet/task.ts';
import { MANAGER_RESTORES } from '../../kinds/managerrestore/schema.ts';
import { API_KINDS } from '../../kinds/registry.ts';
import { isObjectName } from '../../util/kube-syntax.ts';
import { formatDidYouMean, quote } from '../../util/text.ts';
import { CommandError } from '../command.ts';
import { NameResolver } from '../name-resolver.ts';
import { withSession } from '../session.ts';
import { showCluster } from './cluster.ts';
import type { describeFlags } from './command.ts';
import { type DescribedObject, showObject } from './object.ts';
import { showTask } from './task.ts';

type Subject =
  | { readonly type: 'task'; readonly match: TaskMatch }
  | { readonly type: 'cluster'; readonly fleet: Fleet; readonly cluster: ClusterMatch }
  | { readonly type: 'object'; readonly object: DescribedObject };

interface SearchContext {
  readonly fleet: Fleet;
  readonly defaultNamespace: string;
  readonly kube: Clientset;
  readonly signal: AbortSignal;
}

/** The kinds that declare neither a cluster nor a task. */
const OTHER_KINDS = API_KINDS.filter(({ role }) => role === 'none' || role === 'config');

/** Looks only in the namespace that `fleet` was listed for. A 403 is an error only if `argument` gives the kind. */
async function getOtherObject(
  argument: string,
  { fleet, defaultNamespace, kube, signal }: SearchContext,
): Promise<DescribedObject | undefined> {
  const { kind, namespace = defaultNamespace, name } = parseObjectReference(argument);
  if (namespace !== fleet.settings.watchNamespace || !isObjectName(name)) return undefined;
  for (const { resource, scope } of OTHER_KINDS) {
    if (resource.kind !== (kind ?? resource.kind)) continue;
    try {
      const objectName = scope === 'Cluster' ? { name } : { namespace, name };
      return { ...(await kube.resource(resource).get(objectName, { signal })), kind: resource.kind };
    } catch (error) {
      if (!hasStatusCode(error, 404) && !(kind === undefined && hasStatusCode(error, 403))) throw error;
    }
  }
  return undefined;
}

function buildNotFoundError(argument: string, { fleet, defaultNamespace }: SearchContext): NameNotFoundError {
  const {
    kind = 'task, cluster, restore or drill',
    namespace = defaultNamespace,
    name,
  } = parseObjectReference(argument);
  const names = fleet.objectIndex
    .listSelected()
    .flatMap(({ metadata }) => (metadata.namespace === namespace ? metadata.name : []));
  return new NameNotFoundError(
    `there is no ${kind} ${quote(name)} in namespace ${namespace}${formatDidYouMean(name, names)}`,
    names.length > 0 ? 'namespace' : 'nothing',
  );
}

/** The order of precedence is CLUSTER/TASK, a ManagerTask's bare name, a cluster, and then any other object. */
async function findSubject(argument: string, context: SearchContext): Promise<Subject> {
  const { fleet, defaultNamespace, signal } = context;
  const match = await matchTask(fleet, defaultNamespace, argument, signal).catch((error: unknown) => {
    if (error instanceof NameNotFoundError) return error;
    throw error;
  });
  const isTask = !(match instanceof NameNotFoundError);
  if (isTask && (match.target || parseManagerTaskName(argument))) return { type: 'task', match };
  const cluster = matchCluster(fleet, defaultNamespace, argument);
  if (cluster) return { type: 'cluster', fleet, cluster };
  if (isTask) return { type: 'task', match };
  const object = await getOtherObject(argument, context);
  if (object) return { type: 'object', object };
  const isTaskPath = match.partialMatch === 'cluster' || parseObjectReference(argument).name.includes('/');
  throw isTaskPath ? match : buildNotFoundError(argument, context);
}

export const run = withSession<typeof describeFlags>(
  async ({ args: [argument = ''], flags }, io, session) => {
    const { signal } = io;
    const { watched: kube } = await session.getKubeClients();
    const subject = await new NameResolver(flags, io, session).search(argument, (fleet, defaultNamespace) =>
      findSubject(argument, { fleet, defaultNamespace, kube, signal }),
    );
    if (subject.type !== 'task') {
      if (flags.follow)
        throw new CommandError([`--follow needs a task or a restore, and ${quote(argument)} is neither`]);
      if (subject.type === 'cluster') return showCluster(subject.fleet, subject.cluster, flags, io, session);
      showObject(subject.object, undefined, flags.output, io);
      return 0;
    }

    const { match } = subject;
    if (flags.follow || match.target || match.object.kind !== MANAGER_RESTORES.kind)
      return showTask(await requireTaskTarget(match, signal), flags, io);
    // The fleet keeps only the fields that planning needs.
    const restore = await kube.resource(MANAGER_RESTORES).get(match.object.metadata, { signal });
    const target = await findRestoreStep(
      match.fleet,
      match.object,
      restore.status?.steps?.at(-1)?.taskId,
      signal,
    );
    const step = target && {
      task: await describeTask(target, flags.runs, signal),
      now: match.fleet.manager.now(),
    };
    showObject({ ...restore, kind: MANAGER_RESTORES.kind }, step, flags.output, io);
    return 0;
  },
);
