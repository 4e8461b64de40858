import { buildSkip, buildWarning, type CheckContext, type CheckResult } from '../../fleet/doctor/check.ts';
import { checkClusters } from '../../fleet/doctor/clusters.ts';
import { checkKubernetes, checkManager } from '../../fleet/doctor/installation.ts';
import { checkRecoveryFile } from '../../fleet/doctor/recovery-file.ts';
import { readRecoveryFile, type RecoveryEntry } from '../../fleet/recovery/file.ts';
import { resolveClusterKeys } from '../../fleet/resolve-cluster.ts';
import { formatCount } from '../../util/format.ts';
import { getErrorMessage } from '../../util/text.ts';
import type { CommandInvocation, Io } from '../command.ts';
import { completePlanSettings, getNamespaceFilter, openFleet } from '../open-fleet.ts';
import { printInFormat, printLine, printTable, printWarnings, type TextSpan } from '../output.ts';
import { ProgressLine } from '../progress.ts';
import { type Session, withSession } from '../session.ts';
import type { doctorFlags } from './command.ts';

const CHECK_FAILED_EXIT_CODE = 2;
const RESULT_STYLES = { pass: 'green', skip: 'dim', warn: 'yellow', fail: 'red' } as const;

/** Merges the passes, and the skips of one reason, that several clusters have for a check. Failures come last. */
function summarizeResults(results: readonly CheckResult[]): CheckResult[] {
  const groups = Map.groupBy(results, (item) =>
    item.cluster && !item.remedy ? `${item.check} ${item.result} ${item.reason}` : item,
  );
  const resultOrder = Object.keys(RESULT_STYLES);
  return [...groups.values()]
    .flatMap((group) => {
      const clusterCount = new Set(group.map(({ cluster }) => cluster)).size;
      const [first] = group;
      if (!first || clusterCount === 1) return group;
      const message = group.every((item) => item.message === first.message) ? first.message : '';
      return { ...first, cluster: formatCount(clusterCount, 'cluster'), message };
    })
    .sort((a, b) => resultOrder.indexOf(a.result) - resultOrder.indexOf(b.result));
}

function buildRows({ result, check, cluster = '-', message, remedy }: CheckResult): TextSpan[][] {
  const row = [{ text: result, style: RESULT_STYLES[result] }, check, cluster, message];
  return remedy ? [row, ['', '', '', `Remedy: ${remedy}`]] : [row];
}

async function checkFleet(
  { flags, args }: CommandInvocation<typeof doctorFlags>,
  io: Io,
  session: Session,
  context: CheckContext,
  recoveryEntries: readonly RecoveryEntry[] | undefined,
): Promise<CheckResult[]> {
  const { clock, stderr } = io;
  const fleet = await openFleet(flags, io, session);
  printWarnings(stderr, fleet.unlistedWarnings);
  const keys = args.length > 0 ? [...resolveClusterKeys(fleet, args)] : fleet.keys.selected;
  const isWholeFleet = args.length === 0 && !flags.selector && !getNamespaceFilter(flags);
  const fileResults = recoveryEntries
    ? await checkRecoveryFile(fleet, { keys, isWholeFleet }, recoveryEntries, io.signal)
    : [];
  if (keys.length === 0) {
    const remedy = 'Check -n and -l, or create a ScyllaCluster or a ManagerCluster.';
    return [{ check: 'clusters', ...buildWarning('NoClusters', 'found no cluster', remedy) }, ...fileResults];
  }
  const progress = new ProgressLine(stderr);
  const startedAt = clock.monotonic();
  const results = await checkClusters(
    keys,
    { ...context, fleet, timeout: flags.timeout },
    (checkedCount, totalCount) => {
      const text = `${checkedCount} of ${formatCount(totalCount, 'cluster')}`;
      progress.showProgress({ share: checkedCount / totalCount, text }, clock.monotonic() - startedAt);
    },
  ).finally(() => progress.end());
  return [...results, ...fileResults];
}

export const run = withSession<typeof doctorFlags>(async (invocation, io, session) => {
  const { flags } = invocation;
  const { stdout, stderr, clock, signal } = io;
  const recoveryPath = flags['recovery-file'];
  const recoveryEntries = recoveryPath ? await readRecoveryFile(recoveryPath, io.stdin, signal) : undefined;
  const { watched, local, remoteServer } = await session.getKubeClients();
  const context = { watched, local, settings: completePlanSettings(flags, remoteServer), clock, signal };
  printLine(stderr, 'Checking the installation');
  const servers = await Promise.all([
    checkKubernetes(flags['service-account'], context),
    checkManager(() => session.createManagerClient(), signal),
  ]);

  // The installation's results are printed even if the clusters cannot be listed, since they may show the cause.
  let fleetError: string | undefined;
  const skipClusters = (reason: string, message: string): CheckResult[] => [
    { check: 'clusters', ...buildSkip(reason, message) },
  ];
  const clusterResults = servers.every(({ isReachable }) => isReachable)
    ? await checkFleet(invocation, io, session, context, recoveryEntries).catch((error: unknown) => {
        signal.throwIfAborted();
        fleetError = getErrorMessage(error);
        return skipClusters('ClustersUnreadable', fleetError);
      })
    : skipClusters('ServerUnreachable', 'the checks of clusters need both Kubernetes and Manager');

  const results = [...servers.flatMap((server) => server.results), ...clusterResults];
  const countResults = (result: string): number => results.filter((item) => item.result === result).length;
  const summary = Object.fromEntries(
    Object.keys(RESULT_STYLES).map((result) => [result, countResults(result)]),
  );
  const hasFailures = countResults('fail') > 0;
  printInFormat(
    stdout,
    flags.output,
    { healthy: !hasFailures && !fleetError, summary, items: results },
    () => {
      printTable(
        stdout,
        ['RESULT', 'CHECK', 'CLUSTER', 'DETAIL'],
        summarizeResults(results).flatMap(buildRows),
      );
      const { pass, skip, warn = 0, fail } = summary;
      printLine(stderr, `${pass} passed, ${skip} skipped, ${formatCount(warn, 'warning')}, ${fail} failed.`);
    },
  );
  if (fleetError) throw new Error(fleetError);
  return hasFailures ? CHECK_FAILED_EXIT_CODE : 0;
});
