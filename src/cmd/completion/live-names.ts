/**
 * Completion candidates that are read from Kubernetes or Manager. Uses the connection flags on the command line, and is
 * read-only.
 */
import { Readable } from 'node:stream';
import { hasStatusCode } from '../../clientset/api-error.ts';
import { NAMESPACES, type Resource } from '../../clientset/types.ts';
import { parseManagerTaskName } from '../../fleet/task.ts';
import { listOnce } from '../../informers/pager.ts';
import { MANAGER_TASKS } from '../../kinds/managertask/schema.ts';
import { SOURCE_KINDS } from '../../kinds/registry.ts';
import { TASK_TYPES } from '../../tasktypes/lookup.ts';
import { runWithTimeout } from '../../util/clock.ts';
import { SECOND } from '../../util/time.ts';
import type { ParsedArguments } from '../arguments.ts';
import type { Io } from '../command.ts';
import type { CompletionKind, Flags, FlagValues } from '../flag.ts';
import { NameResolver } from '../name-resolver.ts';
import { getNamespaceFilter } from '../open-fleet.ts';
import { clientFlags, clientOptionGroups } from '../options/client.ts';
import { type NetworkConnector, type Session, withSession } from '../session.ts';
import { resolveInvocation } from '../settings/resolve.ts';

/** The shell prompt blocks until completion returns. */
export const COMPLETION_TIMEOUT = 5 * SECOND;

/** What follows CLUSTER in `CLUSTER/` and in `CLUSTER/TYPE/`. */
const TASK_TYPE_SUFFIX = new RegExp(`/((${TASK_TYPES.map(({ name }) => name).join('|')})/)?$`);

interface CompletionQuery {
  readonly completionKind: Exclude<CompletionKind, 'files'>;
  readonly inputText: string;
  /** Raw values of the flags already on the command line. */
  readonly rawValues: ParsedArguments['rawValues'];
  /** The daemon's flags. */
  readonly settings: Flags;
}

type ClientValues = FlagValues<typeof clientFlags>;

async function listManagerTaskNames(
  cluster: string,
  inputText: string,
  flags: ClientValues,
  io: Io,
  session: Session,
): Promise<string[]> {
  const { tasks } = (await new NameResolver(flags, io, session).openCluster(cluster)).plannedState.input
    .observed;
  const withType = inputText.includes('/', cluster.length + 1);
  return tasks.map(({ type, name, id }) => {
    const isUnique = name !== '' && tasks.filter((item) => item.name === name).length === 1;
    return `${cluster}/${isUnique && !withType ? name : `${type}/${name || id}`}`;
  });
}

async function listCandidateNames(
  { completionKind, inputText }: CompletionQuery,
  flags: ClientValues,
  io: Io,
  session: Session,
): Promise<string[]> {
  const { watched, defaultNamespace } = await session.getKubeClients();
  async function listObjectNames(resource: Resource, namespace?: string): Promise<string[]> {
    const selection = { namespace, metadataOnly: true };
    try {
      const items = await listOnce(watched.resource(resource), { selection, clock: io.clock }, io.signal);
      return items.map(({ metadata }) => metadata.name);
    } catch (error) {
      // A kind that is not installed (404) or is forbidden (403) must not fail the listing of the other kinds.
      if (hasStatusCode(error, 403) || hasStatusCode(error, 404)) return [];
      throw error;
    }
  }
  async function listClusterNames(namespace: string | undefined): Promise<string[]> {
    const kinds = Object.values(SOURCE_KINDS).filter(({ role }) => role === 'cluster');
    return (await Promise.all(kinds.map(({ resource }) => listObjectNames(resource, namespace)))).flat();
  }

  if (completionKind === 'namespaces') return listObjectNames(NAMESPACES);
  if (completionKind === 'clusters') return listClusterNames(defaultNamespace);
  if (completionKind === 'clustersInView') return listClusterNames(getNamespaceFilter(flags));
  const prefix = inputText.slice(0, inputText.lastIndexOf('/') + 1);
  const reference = parseManagerTaskName(`${prefix}name`);
  if (!reference)
    return listManagerTaskNames(prefix.replace(TASK_TYPE_SUFFIX, ''), inputText, flags, io, session);
  const [tasks, owners] = await Promise.all([
    listObjectNames(MANAGER_TASKS, reference.namespace ?? defaultNamespace),
    prefix ? [] : listClusterNames(defaultNamespace),
  ]);
  return [...tasks.map((name) => prefix + name), ...owners.map((name) => `${name}/`)];
}

/** On any error, returns no candidates and prints nothing, since output would corrupt the line being edited. */
export async function fetchLiveNames(
  query: CompletionQuery,
  { stdout, env, clock, signal }: Io,
  network?: NetworkConnector,
): Promise<string[]> {
  const nullOutput = { ...stdout, write: (): void => undefined };
  let candidates: string[] = [];
  const run = withSession<typeof clientFlags>(async ({ flags }, io, session) => {
    candidates = await listCandidateNames(query, flags, io, session);
    return 0;
  });
  try {
    const command = { flags: clientFlags, optionGroups: clientOptionGroups };
    const invocation = await resolveInvocation(
      command,
      { positionals: [], rawValues: query.rawValues, problems: [] },
      env,
      query.settings,
    );
    await runWithTimeout(clock, COMPLETION_TIMEOUT, signal, (deadline) =>
      run(
        invocation,
        { stdin: Readable.from([]), stdout: nullOutput, stderr: nullOutput, env, clock, signal: deadline },
        network,
      ),
    );
  } catch {
    return [];
  }
  return candidates.sort();
}
