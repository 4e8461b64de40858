/** `plan`: computes each cluster's plan, and prints it as a human-readable diff or as a document. */
import { ManifestOverlay } from '../../fleet/overlay.ts';
import {
  type ClusterPlan,
  type ClusterPlanOutput,
  type FleetPlan,
  type PlanDiagnostic,
  planFleet,
  type PlannedAction,
} from '../../fleet/plan.ts';
import type { PlannedRestore } from '../../fleet/restore/preview.ts';
import {
  formatLocatedProblem,
  type LocatedProblem,
  type Manifest,
  readManifests,
} from '../../manifests/read.ts';
import { validateTaskCounts } from '../../manifests/schedules.ts';
import type { Action, FieldChange } from '../../model/index.ts';
import { formatFieldList } from '../../planner/plan-builder.ts';
import { formatCount } from '../../util/format.ts';
import { CommandError, type Io, type OutputStream } from '../command.ts';
import { getNamespaceFilter, openFleet } from '../open-fleet.ts';
import { printInFormat, printLine, printWarnings, type TextSpan, type TextStyle } from '../output.ts';
import { withProgress } from '../progress.ts';
import { printPreview } from '../restore/print-preview.ts';
import { withSession } from '../session.ts';
import type { planFlags } from './command.ts';
import { formatGateError, printFindings, readAcceptedIds } from './findings.ts';

const ADD_MARKER = { text: '+', style: 'green' } as const;
const EDIT_MARKER = { text: '~', style: 'yellow' } as const;
const REMOVE_MARKER = { text: '-', style: 'red' } as const;

const ACTION_MARKERS: Readonly<Record<Action['kind'], { readonly text: string; readonly style: TextStyle }>> =
  {
    register: ADD_MARKER,
    createTask: ADD_MARKER,
    startTask: ADD_MARKER,
    startRestore: ADD_MARKER,
    resumeRestore: ADD_MARKER,
    updateCluster: EDIT_MARKER,
    removeCredentials: EDIT_MARKER,
    setSuspended: EDIT_MARKER,
    writeResumeTask: EDIT_MARKER,
    updateTask: EDIT_MARKER,
    disableTask: REMOVE_MARKER,
    stopTask: REMOVE_MARKER,
    deleteTask: REMOVE_MARKER,
    deregister: REMOVE_MARKER,
  };

const INDENT = '      ';

function formatChangeValues({ from, to }: FieldChange, isCreation: boolean): TextSpan[] {
  if (from === undefined && to === undefined)
    return [{ text: isCreation ? '(secret)' : '(secret, changed)', style: 'dim' }];
  const formatValue = (value: unknown, style: TextStyle): TextSpan =>
    value === undefined ? { text: '(unset)', style: 'dim' } : { text: JSON.stringify(value), style };
  return isCreation
    ? [formatValue(to, 'green')]
    : [formatValue(from, 'red'), ' -> ', formatValue(to, 'green')];
}

/** The heading already names the cluster's own object, so only another object is named here. */
function formatTargetTitle(
  { subject, object }: PlannedAction | PlanDiagnostic,
  clusterPlan: ClusterPlanOutput,
): string {
  return object && object !== clusterPlan.object && object !== subject ? `${subject} (${object})` : subject;
}

function printAction(out: OutputStream, plannedAction: PlannedAction, clusterPlan: ClusterPlanOutput): void {
  const { action, verb, changes, labelsOnly, purgeWarning } = plannedAction;
  const title = formatTargetTitle(plannedAction, clusterPlan);
  if (labelsOnly)
    return printLine(out, {
      text: `  = ${title} would only be relabelled: ${plannedAction.why}`,
      style: 'dim',
    });
  const marker = ACTION_MARKERS[action];
  // The changed fields are printed below, so their list is removed from the explanation.
  const explanation =
    changes.length > 0 ? plannedAction.why.replace(`: ${formatFieldList(changes)}`, '') : plannedAction.why;
  printLine(
    out,
    '  ',
    marker,
    ` ${title} would be `,
    { text: verb, style: marker.style },
    `: ${explanation}`,
  );
  const width = changes.reduce((maxWidth, { field }) => Math.max(maxWidth, field.length), 0);
  for (const change of changes) {
    printLine(
      out,
      INDENT,
      `${change.field}:`.padEnd(width + 2),
      ...formatChangeValues(change, marker === ADD_MARKER),
    );
  }
  if (purgeWarning) printLine(out, INDENT, { text: `WARNING: ${purgeWarning}`, style: 'red' });
}

function printRestore(out: OutputStream, { object, preview, failure }: PlannedRestore, now: number): void {
  if (failure)
    printLine(out, {
      text: `  ! ${object} would fail (${failure.reason}): ${failure.message}`,
      style: 'red',
    });
  if (!preview) return;
  printLine(out, `  > ${object} would restore:`);
  printPreview(out, preview, now, INDENT);
}

function printClusterPlan(out: OutputStream, clusterPlan: ClusterPlan, now: number): void {
  const { cluster, clusterId, object, actions, withheld, notes } = clusterPlan;
  const identifiers = [object, clusterId && `ID ${clusterId}`].filter(Boolean).join(', ');
  printLine(out, { text: cluster, style: 'bold' }, identifiers && ` (${identifiers})`);
  for (const plannedAction of actions) printAction(out, plannedAction, clusterPlan);
  for (const diagnostic of withheld) {
    const label = { text: `is blocked (${diagnostic.reason})`, style: 'cyan' } as const;
    printLine(
      out,
      '  ',
      { text: '!', style: 'cyan' },
      ` ${formatTargetTitle(diagnostic, clusterPlan)} `,
      label,
      `: ${diagnostic.message}`,
    );
  }
  for (const restore of clusterPlan.restores) printRestore(out, restore, now);
  for (const diagnostic of notes)
    printLine(out, {
      text: `  # ${formatTargetTitle(diagnostic, clusterPlan)}: ${diagnostic.message}`,
      style: 'dim',
    });
  printLine(out);
}

const HAS_CHANGES_EXIT_CODE = 2;
const NEEDS_REVIEW_EXIT_CODE = 3;

/** Throws on any error, since a plan of only the valid manifests could be mistaken for the complete plan. */
function assertNoErrors(problems: readonly LocatedProblem[], { stderr }: Io): void {
  for (const problem of problems) printLine(stderr, formatLocatedProblem(problem));
  const errors = problems.filter(({ severity }) => severity === 'error').length;
  if (errors > 0)
    throw new CommandError([`nothing was planned: the manifests have ${formatCount(errors, 'error')}`]);
}

async function loadManifests(paths: readonly string[], io: Io): Promise<Manifest[]> {
  const {
    manifests,
    problems,
    checkedCount: checked,
    otherCount: others,
  } = await readManifests(paths, io.stdin, io.signal);
  assertNoErrors([...problems, ...validateTaskCounts(manifests)], io);
  if (checked + others === 0) throw new CommandError([`found no Kubernetes object in ${paths.join(', ')}`]);
  return manifests;
}

function formatPlanSummary({ changes, errors, totals }: FleetPlan): string {
  const { clusters, purges, relabellings, withheld, leftToOperator } = totals;
  const phrases = [
    changes > 0 ? formatCount(changes, 'change') : 'no changes',
    purges > 0 && `${purges} that could purge snapshots`,
    relabellings > 0 && formatCount(relabellings, 'relabelling'),
    withheld > 0 && `${withheld} blocked`,
    leftToOperator > 0 && `${formatCount(leftToOperator, 'cluster')} left to scylla-operator`,
  ];
  return `${errors.length === 0 ? 'Plan' : 'Incomplete plan'} for ${formatCount(clusters, 'cluster')}: ${phrases.filter(Boolean).join(', ')}.`;
}

export const run = withSession<typeof planFlags>(async ({ flags }, io, session) => {
  const { stdout, stderr, clock, signal } = io;
  if (flags.prune && !flags.filename) throw new CommandError(['--prune needs the manifests, with -f']);
  if (flags.accept && !flags.filename) throw new CommandError(['--accept needs the manifests, with -f']);
  const acceptedIds = flags.accept ? await readAcceptedIds(flags.accept) : undefined;
  const manifests = flags.filename ? await loadManifests(flags.filename, io) : [];
  const namespaces = {
    fallback: (await session.getKubeClients()).defaultNamespace,
    required: getNamespaceFilter(flags),
  };
  const overlay = new ManifestOverlay(
    manifests,
    namespaces,
    clock.now(),
    flags.prune ? { namespace: getNamespaceFilter(flags), selects: flags.selector } : undefined,
  );
  // With --prune, -l selects the objects to delete. That can affect clusters with other labels, so the output is not
  // filtered by it.
  const filterFlags = flags.prune ? { ...flags, selector: undefined } : flags;
  const fleet = await openFleet(filterFlags, io, session, { overlay, listAllNamespaces: true });
  assertNoErrors(overlay.problems, io);
  // An empty overlay expands the live policies, so that their pending changes are not attributed to the manifests.
  const baselineOptions = {
    overlay: new ManifestOverlay([], namespaces, clock.now()),
    listAllNamespaces: true,
  };
  const baseline = flags.filename && {
    fleet: await openFleet(filterFlags, io, session, baselineOptions),
    editTimes: overlay.editTimes,
  };

  const plan = await planFleet({ fleet, wrapReader: (reader) => withProgress(reader, io), signal }, baseline);
  const findings = plan.findings.map((finding) => ({
    ...finding,
    accepted: acceptedIds?.has(finding.id) ?? false,
  }));
  const { changes, clusters, errors } = plan;
  const warnings = [...plan.warnings, ...overlay.restartWarnings];
  const now = clock.now();
  const pruned = flags.prune ? [...overlay.pruned].sort() : undefined;
  printInFormat(stdout, flags.output, { changes, pruned, clusters, findings, warnings, errors }, () => {
    for (const object of pruned ?? [])
      printLine(stdout, `${object} is not in the manifests, and is treated as deleted.`);
    if (pruned?.length) printLine(stdout);
    for (const clusterPlan of clusters) printClusterPlan(stdout, clusterPlan, now);
    printFindings(stdout, findings);
    printLine(stdout, formatPlanSummary(plan));
  });
  printWarnings(stderr, warnings);
  if (errors.length > 0) throw new CommandError(errors);
  const openFindings = findings.filter(({ accepted }) => !accepted);
  if (openFindings.length > 0)
    throw new CommandError([formatGateError(openFindings)], NEEDS_REVIEW_EXIT_CODE);
  if (flags.strict && plan.needsReview)
    throw new CommandError(
      ['--strict: something is blocked, or could purge snapshots'],
      NEEDS_REVIEW_EXIT_CODE,
    );
  return changes > 0 ? HAS_CHANGES_EXIT_CODE : 0;
});
