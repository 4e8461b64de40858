/** Shared implementation of `suspend` and `resume`. */
import { listClusterObjects, readResolvedCluster, type ResolvedCluster } from '../fleet/resolve-cluster.ts';
import { requestSuspension, type SuspensionResult } from '../fleet/suspension-request.ts';
import { mapParallel } from '../util/concurrency.ts';
import { compareStrings } from '../util/format.ts';
import { CommandError, type Io } from './command.ts';
import type { FlagValues } from './flag.ts';
import { NameResolver } from './name-resolver.ts';
import { openFleet } from './open-fleet.ts';
import type { suspensionFlags } from './options/client.ts';
import {
  formatObjectName,
  printInFormat,
  printLine,
  printTable,
  type TextSpan,
  type TextStyle,
} from './output.ts';
import { ProgressLine } from './progress.ts';
import type { Session } from './session.ts';

type SuspensionValues = FlagValues<typeof suspensionFlags>;

const RESULT_STYLES: Partial<Record<SuspensionResult['result'], TextStyle>> = {
  Suspended: 'yellow',
  Resumed: 'green',
  Failed: 'red',
};

/** Resolves every cluster name before any write, so that a mistyped name changes nothing. */
async function selectClusters(
  positionals: readonly string[],
  flags: SuspensionValues,
  io: Io,
  session: Session,
): Promise<ResolvedCluster[]> {
  const { selector, 'all-namespaces': allNamespaces } = flags;
  if (positionals.length > 0 === (selector !== undefined))
    throw new CommandError(['either name the clusters, or choose them with --selector']);
  if (allNamespaces && !selector) throw new CommandError(['--all-namespaces needs --selector']);
  if (!selector) {
    const resolver = new NameResolver(flags, io, session);
    const matches = await mapParallel(positionals, (argument) => resolver.findCluster(argument));
    const uniqueMatches = new Map(matches.map((match) => [match.object.metadata.uid, match]));
    return mapParallel([...uniqueMatches.values()], ({ fleet, object }) =>
      readResolvedCluster(fleet, object, io.signal),
    );
  }
  const { defaultNamespace: namespace } = await session.getKubeClients();
  const fleet = await openFleet({ ...flags, namespace }, io, session);
  const objects = listClusterObjects(fleet);
  if (objects.length === 0)
    throw new CommandError([
      `no cluster matches --selector${allNamespaces ? '' : ` in namespace ${namespace}; -A looks in all`}`,
    ]);
  return mapParallel(objects, (object) => readResolvedCluster(fleet, object, io.signal));
}

function buildResultRow({
  namespace,
  name,
  result,
  until = '-',
  interrupted = [],
  detail,
}: SuspensionResult): TextSpan[] {
  const interruptedText = interrupted.length > 0 && `interrupts ${interrupted.join(', ')}`;
  return [
    `${namespace}/${name}`,
    { text: result, style: RESULT_STYLES[result] },
    until,
    [interruptedText, detail].filter(Boolean).join('; '),
  ];
}

/** `until` is undefined to resume. Returns the exit code. */
export async function changeSuspension(
  positionals: readonly string[],
  until: number | undefined,
  flags: SuspensionValues,
  io: Io,
  session: Session,
): Promise<number> {
  const { stdout, stderr, clock, signal } = io;
  const clusters = await selectClusters(positionals, flags, io, session);
  const results = await requestSuspension(clusters, {
    manager: clusters[0]?.fleet.manager ?? (await session.createManagerClient()),
    until,
    timeout: flags.wait ? flags.timeout || Infinity : undefined,
    secrets: [],
    display: new ProgressLine(stderr),
    clock,
    signal,
  });
  results.sort((a, b) => compareStrings(a.namespace, b.namespace) || compareStrings(a.name, b.name));
  const scope = flags['all-namespaces'] ? undefined : (await session.getKubeClients()).defaultNamespace;
  const succeeded = results.filter(({ result }) => result !== 'Failed' && result !== 'Skipped');
  printInFormat(
    stdout,
    flags.output,
    results,
    () => printTable(stdout, ['CLUSTER', 'RESULT', 'UNTIL', 'DETAIL'], results.map(buildResultRow)),
    succeeded.map((result) => formatObjectName(result, scope)),
  );
  if (flags.output === 'name') {
    for (const { namespace, name, result, detail } of results.filter((item) => !succeeded.includes(item)))
      printLine(stderr, `${namespace}/${name}: ${[result, detail].filter(Boolean).join(': ')}`);
  }
  return results.some(({ result }) => result === 'Failed') ? 1 : 0;
}
