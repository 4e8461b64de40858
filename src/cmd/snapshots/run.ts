/** `snapshots`: prints a cluster's snapshots, their sources or the tables of one snapshot. */
import { resolveTimeInput } from '../../api/time-input.ts';
import { parseTagTime } from '../../api/values.ts';
import { formatSnapshot } from '../../backup/choose-snapshot.ts';
import { isSystemKeyspace, listUserKeyspaces, type Snapshot } from '../../backup/snapshot.ts';
import { findClusterName, type Fleet, isLiveClusterId } from '../../fleet/fleet.ts';
import { getClusterBuckets, getPreviousIdWarnings, requireClusterId } from '../../fleet/resolve-cluster.ts';
import {
  type AnnotatedSnapshot,
  findSnapshotBefore,
  findSnapshotByTag,
  listAnnotatedSnapshots,
  type SnapshotQueryContext,
  type SourceSummary,
  summariseSources,
} from '../../fleet/snapshot-queries.ts';
import { readContents, type TableContents } from '../../snapshots/contents.ts';
import { readSchemaStatements } from '../../snapshots/schema-statements.ts';
import { formatAge, formatBytes, formatCount } from '../../util/format.ts';
import { quote } from '../../util/text.ts';
import { formatTimestamp } from '../../util/time.ts';
import { CommandError, type Io, type OutputStream } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { NameResolver } from '../name-resolver.ts';
import { type OutputFormat, printInFormat, printLine, printTable, printWarnings } from '../output.ts';
import { withProgress } from '../progress.ts';
import { withSession } from '../session.ts';
import type { snapshotsFlags } from './command.ts';

const formatNameList = (names: readonly string[]): string => names.join(',') || '-';

const buildSnapshotRecord = (snapshot: Snapshot): object => ({
  ...snapshot,
  time: formatTimestamp(snapshot.time),
});

const buildRecoveryPointRecord = (snapshot: AnnotatedSnapshot): object => ({
  ...buildSnapshotRecord(snapshot),
  expiresAt: formatTimestamp(snapshot.expiresAt) ?? null,
  lock: snapshot.lock ? { ...snapshot.lock, until: formatTimestamp(snapshot.lock.until) } : null,
});

const formatCoverage = ({ coverage: { result, gaps } }: AnnotatedSnapshot): string =>
  gaps.length > 0 ? `lacks ${gaps.join(',')}` : result;

/** Manager's mode `unlocked` is a lock that a privileged user can override. */
function formatLock({ mode, until }: NonNullable<AnnotatedSnapshot['lock']>): string {
  if (until === undefined) return 'event-based hold';
  return `${mode === 'locked' ? 'locked' : 'overridable lock'} until ${formatTimestamp(until)}`;
}

function formatSnapshotNotes({
  clusterId,
  earlierId,
  fewerNodes,
  holds,
  keptByHold,
  lock,
  purgedNext,
  sharedWith,
}: AnnotatedSnapshot): string {
  const notes = [
    earlierId && `earlier ID ${clusterId}`,
    fewerNodes && 'fewer nodes',
    sharedWith?.length && `tag shared with ${sharedWith.join(', ')}`,
    !sharedWith && 'not checked for a shared tag',
    holds.length > 0 && `held (${holds.map(({ reason }) => reason).join(', ')})`,
    keptByHold && 'kept beyond retention by a hold',
    lock && formatLock(lock),
    purgedNext && 'next backup purges it',
  ];
  return notes.filter(Boolean).join('; ');
}

function printSnapshots(out: OutputStream, snapshots: readonly AnnotatedSnapshot[], now: number): void {
  const rows = snapshots.map((snapshot) => [
    snapshot.tag,
    formatTimestamp(snapshot.time),
    formatAge(now - snapshot.time),
    snapshot.task ?? snapshot.taskId.slice(0, 8),
    `${snapshot.nodes}`,
    formatBytes(snapshot.size),
    formatNameList(listUserKeyspaces(snapshot)),
    formatCoverage(snapshot),
    formatTimestamp(snapshot.expiresAt) ?? 'never',
    {
      text: formatSnapshotNotes(snapshot),
      style: formatSnapshotNotes(snapshot) ? ('yellow' as const) : undefined,
    },
  ]);
  printTable(
    out,
    ['TAG', 'TIME', 'AGE', 'TASK', 'NODES', 'SIZE', 'KEYSPACES', 'COVERAGE', 'EXPIRES', 'NOTES'],
    rows,
  );
}

function printSources(
  out: OutputStream,
  sources: readonly (SourceSummary & { readonly name: string | undefined; readonly live: boolean })[],
): void {
  const rows = sources.map(({ clusterId, name, live, snapshots, oldest, newest, datacenters, keyspaces }) => [
    clusterId,
    name ?? '-',
    live ? 'yes' : { text: 'no', style: 'yellow' as const },
    `${snapshots}`,
    formatTimestamp(oldest.time),
    newest.tag,
    `${newest.nodes}`,
    formatBytes(newest.size),
    formatNameList(datacenters),
    formatNameList(keyspaces),
  ]);
  printTable(
    out,
    [
      'CLUSTER ID',
      'NAME',
      'LIVE',
      'SNAPSHOTS',
      'SINCE',
      'NEWEST',
      'NODES',
      'SIZE',
      'DATACENTERS',
      'KEYSPACES',
    ],
    rows,
  );
}

function printTables(out: OutputStream, tables: readonly TableContents[]): void {
  const rows = tables.map(({ keyspace, table, nodes, size }) => [
    keyspace,
    table,
    `${nodes}`,
    formatBytes(size),
  ]);
  printTable(out, ['KEYSPACE', 'TABLE', 'NODES', 'SIZE'], rows);
}

type PrintContext = Pick<Io, 'stdout' | 'stderr'> & { readonly format: OutputFormat };

function validateArguments(
  [, tag, extra]: readonly string[],
  flags: FlagValues<typeof snapshotsFlags>,
): string[] {
  const listOnlyFlags = (['before', 'after', 'all-sources'] as const).filter((name) => tag && flags[name]);
  return [
    extra !== undefined &&
      `unexpected argument ${quote(extra)} for snapshots; put quotes around a time with spaces`,
    tag !== undefined &&
      parseTagTime(tag) === undefined &&
      `${quote(tag)} is not a tag such as sm_20260305020000UTC; put quotes around a time with spaces`,
    ...listOnlyFlags.map((name) => `--${name} cannot go with a TAG`),
    flags.schema &&
      tag === undefined &&
      !flags.before &&
      '--schema needs a TAG after the cluster, or --before',
    flags.schema &&
      tag === undefined &&
      (flags.after !== undefined || flags['all-sources']) &&
      '--schema cannot go with --after or --all-sources',
    flags['dc-mapping'] && !flags.schema && '--dc-mapping needs --schema',
    flags.schema && flags.output === 'name' && '--schema cannot go with -o name',
    flags.from !== undefined && flags['all-sources'] && '--from cannot go with --all-sources',
  ].filter((problem) => typeof problem === 'string');
}

/** Includes the parsed `after` and `before` times, so that the user can verify them. */
function formatQueryScope({ query: { locations, after, before } }: SnapshotQueryContext): string {
  const [since, until] = [formatTimestamp(after), formatTimestamp(before)];
  return `in ${locations.join(', ')}${since ? ` from ${since}` : ''}${until ? ` up to ${until}` : ''}`;
}

async function showSnapshots(
  queryContext: SnapshotQueryContext,
  { stdout, stderr, format }: PrintContext,
): Promise<void> {
  const snapshots = await listAnnotatedSnapshots(queryContext);
  printInFormat(
    stdout,
    format,
    { items: snapshots.map(buildRecoveryPointRecord) },
    () => {
      if (snapshots.length > 0) printSnapshots(stdout, snapshots, queryContext.now);
    },
    snapshots.map(({ tag }) => tag),
  );
  const hint = snapshots.length === 0 ? ' --all-sources shows those of other cluster IDs.' : '';
  printLine(stderr, `${formatCount(snapshots.length, 'snapshot')} ${formatQueryScope(queryContext)}.${hint}`);
}

async function showSources(
  queryContext: SnapshotQueryContext,
  fleet: Fleet,
  { stdout, stderr, format }: PrintContext,
): Promise<void> {
  const sources = (await summariseSources(queryContext)).map((item) => ({
    ...item,
    name: findClusterName(fleet, item.clusterId),
    live: isLiveClusterId(fleet, item.clusterId),
  }));
  const items = sources.map((item) => ({
    ...item,
    oldest: buildSnapshotRecord(item.oldest),
    newest: buildSnapshotRecord(item.newest),
  }));
  printInFormat(
    stdout,
    format,
    { items },
    () => {
      if (sources.length > 0) printSources(stdout, sources);
    },
    sources.map(({ clusterId }) => clusterId),
  );
  const hint = sources.length > 0 ? ' --from ID lists the snapshots of one.' : '';
  printLine(stderr, `${formatCount(sources.length, 'cluster ID')} ${formatQueryScope(queryContext)}.${hint}`);
  const unusedSources = sources.filter(({ live }) => !live);
  const unusedSize = unusedSources.reduce((sum, { largestSize }) => sum + largestSize, 0);
  if (unusedSources.length > 0)
    printLine(
      stderr,
      `No live cluster has ${formatCount(unusedSources.length, 'ID')}, with at least ${formatBytes(unusedSize)}.`,
    );
}

async function showTables(
  queryContext: SnapshotQueryContext,
  tag: string,
  { stdout, stderr, format }: PrintContext,
): Promise<void> {
  const { reader, query, signal } = queryContext;
  const snapshot = await findSnapshotByTag(queryContext, tag);
  const { datacenters, tables: all } = await readContents(reader, snapshot, query.keyspace, signal);
  const tables = all.filter(({ keyspace }) => query.keyspace ?? !isSystemKeyspace(keyspace));
  printInFormat(
    stdout,
    format,
    { ...buildSnapshotRecord(snapshot), datacenters, tables },
    () => {
      if (tables.length > 0) printTables(stdout, tables);
    },
    tables.map(({ keyspace, table }) => `${keyspace}.${table}`),
  );
  const datacenterText = datacenters.length > 0 ? `, taken in ${datacenters.join(', ')}` : '';
  printLine(
    stderr,
    `${formatCount(tables.length, 'table')} in ${formatSnapshot(snapshot)}${datacenterText}.`,
  );
}

async function showSchema(
  queryContext: SnapshotQueryContext,
  snapshot: Snapshot,
  dcMapping: ReadonlyMap<string, string> | undefined,
  { stdout, stderr, format }: PrintContext,
): Promise<void> {
  const { reader, query, managerVersion, signal } = queryContext;
  const request = { ...query, managerVersion, dcMapping };
  const { statements: items, alternatorTables } = await readSchemaStatements(
    reader,
    snapshot,
    request,
    signal,
  );
  if (alternatorTables.length > 0)
    queryContext.warn(
      `CQL cannot create Alternator tables, so these are left out: ${alternatorTables.join(', ')}. Create them through Alternator, or with restore --content Schema`,
    );
  printInFormat(
    stdout,
    format,
    { items },
    () => {
      const text = items.map(({ cql }) => cql.trim()).join('\n\n');
      for (const line of text.split('\n')) printLine(stdout, line.replaceAll('\t', '    '));
    },
    [],
  );
  printLine(
    stderr,
    `${formatCount(items.length, 'statement')} from ${snapshot.tag} ${formatQueryScope(queryContext)}.`,
  );
}

export const run = withSession<typeof snapshotsFlags>(async ({ args, flags }, io, session) => {
  const problems = validateArguments(args, flags);
  const now = io.clock.now();
  const [after, before] = [flags.after, flags.before].map((time) => time && resolveTimeInput(time, now));
  if ((after ?? -Infinity) > (before ?? Infinity))
    problems.push(`--after (${formatTimestamp(after)}) is later than --before (${formatTimestamp(before)})`);
  if (problems.length > 0) throw new CommandError(problems);

  const [clusterName = '', tag] = args;
  const resolver = new NameResolver(flags, io, session, flags.timeout);
  const resolvedCluster = await resolver.openCluster(clusterName);
  const cluster = getClusterBuckets(resolvedCluster);
  const locations = flags.location ?? cluster.locations;
  if (locations.length === 0)
    throw new CommandError([
      `${clusterName} has no backup task in Manager to take a bucket from; give one with --location`,
    ]);
  const { clusterCache, manager } = resolvedCluster.fleet;
  const printWarning = (message: string): void => printWarnings(io.stderr, [message]);
  printWarnings(io.stderr, getPreviousIdWarnings(resolvedCluster));
  const client = manager.forCluster(cluster.clusterId);
  const queryContext: SnapshotQueryContext = {
    cluster,
    client,
    reader: withProgress(client.getBucketClient(), io),
    query: { locations, after, before, keyspace: flags.keyspace },
    from: flags.from && requireClusterId(await resolver.findSource(flags.from, resolvedCluster), flags.from),
    managerVersion: clusterCache.version,
    now,
    signal: io.signal,
    warn: printWarning,
  };
  const printContext = { stdout: io.stdout, stderr: io.stderr, format: flags.output };
  if (tag && flags.schema)
    await showSchema(
      queryContext,
      await findSnapshotByTag(queryContext, tag),
      flags['dc-mapping'],
      printContext,
    );
  else if (tag) await showTables(queryContext, tag, printContext);
  else if (flags.schema)
    await showSchema(
      queryContext,
      await findSnapshotBefore(queryContext, before ?? now),
      flags['dc-mapping'],
      printContext,
    );
  else if (flags['all-sources']) await showSources(queryContext, resolvedCluster.fleet, printContext);
  else await showSnapshots(queryContext, printContext);
  return 0;
});
