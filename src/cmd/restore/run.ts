/**
 * `restore`: previews, confirms and creates a ManagerRestore. If it cannot be created, the error names the command-line
 * flags and suggests a fix.
 */
import type { FieldProblem } from '../../api/names.ts';
import { resolveTimeInput } from '../../api/time-input.ts';
import type { Clientset } from '../../clientset/types.ts';
import { PollAbortedError } from '../../fleet/poll.ts';
import { getPreviousIdWarnings, type ResolvedCluster } from '../../fleet/resolve-cluster.ts';
import { followRestore, type RestoreResult } from '../../fleet/restore/follow.ts';
import {
  buildRestoreManifest,
  proposeRestore,
  type RestoreProposal,
  type RestoreRequest,
} from '../../fleet/restore/propose.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import type { ManagerClient } from '../../managerclient/client.ts';
import type { SearchFailureKind } from '../../model/index.ts';
import { quoteShellWord } from '../../model/restore-commands.ts';
import type { BucketReader } from '../../snapshots/listing.ts';
import { NoLocationError } from '../../snapshots/restore-search.ts';
import { runWithTimeout } from '../../util/clock.ts';
import { formatAge } from '../../util/format.ts';
import { formatTimestamp } from '../../util/time.ts';
import { CommandError, type Io, type OutputStream } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { NameResolver } from '../name-resolver.ts';
import { formatObjectName, printInFormat, printLine, printWarnings } from '../output.ts';
import { ProgressLine, withProgress } from '../progress.ts';
import { canPrompt, promptConfirmation } from '../prompt.ts';
import { type Session, withSession } from '../session.ts';
import type { restoreFlags } from './command.ts';
import { listRemedies, printPreview } from './print-preview.ts';

const FLAG_BY_FIELD: Readonly<Record<string, string>> = {
  dcMapping: '--dc-mapping',
  keyspace: '--keyspace',
  location: '--location',
  method: '--method',
  snapshotTag: '--snapshot',
  source: '--from',
};

/** `clusterName` is the cluster argument from the command line. */
function formatSearchHint(
  failureKind: SearchFailureKind,
  { metadata, spec }: ManagerRestore,
  clusterName: string,
): string {
  const location = spec.location ? ` --location ${quoteShellWord(spec.location.join(','))}` : '';
  const listCommand = `manager-controller snapshots -n ${metadata.namespace} ${quoteShellWord(clusterName)}${location} --all-sources`;
  const hints: Readonly<Record<SearchFailureKind, string>> = {
    none: `If it is under another cluster ID, give that ID to --from. This shows the IDs that have snapshots: ${listCommand}`,
    incomplete: 'Narrow --keyspace, or name one with --snapshot to restore it as it is',
    ambiguous: 'Name the one that you mean with --snapshot',
    shared: 'Choose another snapshot, or copy this one to a bucket of its own',
    forbidden: 'Have its owner allow that, in its ManagerCluster or ManagerClusterConfig',
    foreign: 'If it is the one that you mean, give that ID to --from',
  };
  return hints[failureKind];
}

/** Formats a ManagerRestore validation problem under the name of the flag that set the field. */
const formatFlagProblem = ({ path, message }: FieldProblem): string =>
  `${FLAG_BY_FIELD[String(path[1])] ?? path.join('.')}: ${message}`;

/** Returns the errors that prevent creating the proposed restore, each with a suggested fix. */
const listProposalErrors = ({ preview, rejectionReason }: RestoreProposal): string[] => [
  ...listRemedies(preview),
  ...(rejectionReason ? [rejectionReason] : []),
];

const RESTORE_FAILED_EXIT_CODE = 2;

function buildRestoreRequest(
  flags: FlagValues<typeof restoreFlags>,
  from: RestoreRequest['from'],
  now: number,
): RestoreRequest {
  const { content = 'Tables', latest, before, snapshot: tag, keyspace, location } = flags;
  const notAfter = resolveTimeInput(flags['not-after'], now);
  if (notAfter <= now)
    throw new CommandError([`--not-after (${formatTimestamp(notAfter)}) has already passed`]);
  return {
    content,
    from,
    latest,
    before: before && resolveTimeInput(before, now),
    tag,
    keyspace,
    location,
    method: flags.method,
    dcMapping: flags['dc-mapping'],
    notAfter,
  };
}

async function requireProposal(
  cluster: ResolvedCluster,
  argument: string,
  requestedRestore: ManagerRestore,
  io: Io,
): Promise<RestoreProposal> {
  const wrapReader = (reader: BucketReader): BucketReader => withProgress(reader, io);
  const result = await proposeRestore(
    { fleet: cluster.fleet, wrapReader, signal: io.signal },
    cluster,
    requestedRestore,
  ).catch((error: unknown) => {
    if (!(error instanceof NoLocationError)) throw error;
    throw new CommandError([
      'there is no backup task in Manager to take a bucket from; give one with --location',
    ]);
  });
  if ('failureKind' in result)
    throw new CommandError([
      `${result.message}. ${formatSearchHint(result.failureKind, requestedRestore, argument)}`,
    ]);
  return result;
}

function printProposal(
  out: OutputStream,
  { manifest: { metadata, spec }, preview, outlook }: RestoreProposal,
  now: number,
): void {
  printLine(out, {
    text: `Restore into ${spec.clusterRef.kind} ${metadata.namespace}/${spec.clusterRef.name}`,
    style: 'bold',
  });
  printPreview(out, preview, now, '  ', { omitsRemedies: true });
  for (const text of outlook) printLine(out, { text, style: 'yellow' });
}

async function waitForRestore(
  created: ManagerRestore,
  { kube, manager, timeout }: { kube: Clientset; manager: ManagerClient; timeout: number },
  { stderr, clock, signal }: Io,
  { readLeadership }: Session,
): Promise<RestoreResult> {
  const display = new ProgressLine(stderr);
  try {
    return await runWithTimeout(clock, timeout, signal, (deadline) =>
      followRestore(kube, created, {
        manager,
        secrets: [],
        display,
        clock,
        signal: deadline,
        readLeadership,
      }),
    );
  } catch (error) {
    if (!(error instanceof PollAbortedError))
      display.printMessage('No longer following it. That does not stop the restore.');
    throw error;
  } finally {
    display.end();
  }
}

export const run = withSession<typeof restoreFlags>(async ({ args: [argument = ''], flags }, io, session) => {
  const { stdout, stderr, clock, signal } = io;
  const now = clock.now();
  const resolver = new NameResolver(flags, io, session, flags['list-timeout']);
  const cluster = await resolver.openCluster(argument);
  const from = flags.from === undefined ? undefined : await resolver.findSource(flags.from, cluster);
  const { manager } = cluster.fleet;
  const {
    restore: requestedRestore,
    errors,
    warnings,
  } = buildRestoreManifest(cluster, buildRestoreRequest(flags, from, now), now);
  if (errors.length > 0) throw new CommandError(errors.map(formatFlagProblem));
  printWarnings(stderr, [...warnings.map(formatFlagProblem), ...getPreviousIdWarnings(cluster)]);

  const proposal = await requireProposal(cluster, argument, requestedRestore, io);
  const { manifest, preview, outlook } = proposal;
  const isTableOutput = flags.output === 'table';
  const printResult = (outcome: object, names: readonly string[] = []): void =>
    printInFormat(stdout, flags.output, { preview, outlook, manifest, ...outcome }, () => undefined, names);
  if (isTableOutput) printProposal(stdout, proposal, now);
  const proposalErrors = listProposalErrors(proposal);
  if (flags['dry-run'] || proposalErrors.length > 0) {
    printResult({ created: false });
    if (proposalErrors.length > 0) throw new CommandError(proposalErrors);
    printLine(stderr, 'This was a dry run, so nothing was created.');
    return 0;
  }
  if (!flags.yes) {
    if (!canPrompt(io))
      throw new CommandError(['nothing was created, since there is no terminal to ask on; add --yes']);
    if (!isTableOutput || !stdout.isTerminal) printProposal(stderr, proposal, now);
    if (!(await promptConfirmation(io, 'Restore it?')))
      throw new CommandError(['nothing was created, since the answer was not yes']);
  }

  const { watched: kube, defaultNamespace } = await session.getKubeClients();
  const created = await kube.resource(MANAGER_RESTORES).create(manifest, { signal });
  const { namespace, name } = created.metadata;
  const names = [formatObjectName({ kind: MANAGER_RESTORES.kind, namespace, name }, defaultNamespace)];
  const title = `ManagerRestore ${namespace}/${name}`;
  printLine(isTableOutput ? stdout : stderr, `Created ${title}`);
  if (!flags.wait) {
    printResult({ created: true }, names);
    printLine(stderr, `To follow it: kubectl -n ${namespace} get mrestore ${name} --watch`);
    return 0;
  }

  const startedAt = clock.monotonic();
  const result = await waitForRestore(
    created,
    { kube, manager, timeout: flags.timeout || Infinity },
    io,
    session,
  );
  const isComplete = result.phase === 'Complete';
  const elapsedText = formatAge(clock.monotonic() - startedAt);
  const text = isComplete
    ? `${title} is complete after ${elapsedText}`
    : `${title} failed after ${elapsedText} (${result.reason}): ${result.message}`;
  if (isTableOutput) printLine(stdout, { text, style: isComplete ? 'green' : 'red' });
  printResult({ created: true, result }, names);
  return isComplete ? 0 : RESTORE_FAILED_EXIT_CODE;
});
