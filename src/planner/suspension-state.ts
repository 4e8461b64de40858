/**
 * Whose suspension a cluster has, and when it ends.
 *
 * Manager does not record who suspended a cluster. A suspension is ours if the resume task records it, or if the cluster
 * has the `suspended` label, which marks `spec.suspend` and the timed suspensions of version 0.2.0.
 */
import type { DesiredCluster, Labels, ObservedTask, PlanInput } from '../model/index.ts';
import { MINUTE } from '../util/time.ts';
import { LABELS } from './labels.ts';
import { isRecordedSuspension, parseSuspensionRecord, type SuspensionRecord } from './resume-task.ts';
import { getManagerTime, isRunning } from './task-schedule.ts';

/** A backup takes up to 10 minutes to stop. The wait is limited, since a killed Manager leaves a run `STOPPING`. */
const STOP_TIMEOUT = 15 * MINUTE;

/** Version 0.2.0 also stored a time, until which a suspension counts as ours. */
export function hasSuspensionLabel(labels: Labels, now: number): boolean {
  const label = labels[LABELS.suspended] ?? '';
  return label === 'true' || Date.parse(label) > now;
}

/** A timed suspension that version 0.2.0 began. It has no resume task, so only the annotation gives its end. */
export function findLegacySuspension({
  observed: { cluster, resumeTask },
  timedSuspension,
}: PlanInput): { uid: string; since: number } | undefined {
  if (!cluster || resumeTask) return undefined;
  const storedLabel = timedSuspension?.clusterId === cluster.id ? timedSuspension.label : undefined;
  const label = LABELS.suspended in cluster.labels ? cluster.labels[LABELS.timedSuspension] : storedLabel;
  const [uid, since = ''] = label?.split('/') ?? [];
  return uid ? { uid, since: Date.parse(since) } : undefined;
}

/** Several installations may observe one cluster of the operator's. Only the one that labelled it knows the end. */
export function hasForeignLabels({ mode, owner }: DesiredCluster, input: PlanInput): boolean {
  const { cluster, resumeTask } = input.observed;
  const isLabelled = !resumeTask && hasSuspensionLabel(cluster?.labels ?? {}, input.now);
  return mode === 'observe' && isLabelled && findLegacySuspension(input)?.uid !== owner.uid;
}

/** Whether the cluster is suspended, and by us. */
export function isOwnSuspension(desiredCluster: DesiredCluster, input: PlanInput): boolean {
  const { cluster, suspension, resumeTask } = input.observed;
  if (!cluster || !suspension || hasForeignLabels(desiredCluster, input)) return false;
  const { labels } = cluster;
  const hasLabel = hasSuspensionLabel(labels, input.now);
  if (!resumeTask) return hasLabel || (!(LABELS.suspended in labels) && !!findLegacySuspension(input));
  if (hasLabel && !(LABELS.timedSuspension in labels)) return true;
  const { until, ownerUid } = parseSuspensionRecord(resumeTask) ?? {};
  // An object that adopts a cluster does not lift the `spec.suspend` of its previous owner.
  const isInherited = until === undefined && ownerUid !== desiredCluster.owner.uid;
  return !isInherited && isRecordedSuspension(resumeTask, input);
}

/** The `suspend-until` time, if it is in the future and no command has replaced it. */
export function getAnnotatedEnd(
  { suspendUntil, owner }: DesiredCluster,
  { observed, now }: PlanInput,
): number | undefined {
  if (!suspendUntil?.known || suspendUntil.value <= now) return undefined;
  const override = parseSuspensionRecord(observed.resumeTask)?.override;
  return override?.uid === owner.uid && override.until === suspendUntil.value
    ? undefined
    : suspendUntil.value;
}

/** Whether the object requests a suspension. */
export const shouldSuspend = (desiredCluster: DesiredCluster, input: PlanInput): boolean =>
  desiredCluster.suspend === true || getAnnotatedEnd(desiredCluster, input) !== undefined;

/** An annotation sets the end of its object's own suspension. It can only extend one of a command or another object. */
export function resolveEnd(
  desiredCluster: DesiredCluster,
  input: PlanInput,
): Pick<SuspensionRecord, 'until' | 'ownerUid'> {
  const { uid } = desiredCluster.owner;
  const annotatedEnd = getAnnotatedEnd(desiredCluster, input);
  const { state, until, ownerUid } = parseSuspensionRecord(input.observed.resumeTask) ?? {};
  return state !== 'ended' && ownerUid !== uid && until !== undefined && until >= (annotatedEnd ?? 0)
    ? { until, ownerUid }
    : { until: annotatedEnd, ownerUid: uid };
}

/** When the present suspension ends, if it is ours and has an end. */
export function getSuspensionEnd(desiredCluster: DesiredCluster, input: PlanInput): number | undefined {
  if (desiredCluster.suspend || !isOwnSuspension(desiredCluster, input)) return undefined;
  const { until = 0 } = resolveEnd(desiredCluster, input);
  return until > input.now ? until : undefined;
}

/**
 * The runs that the suspension of time `since` is still stopping. Manager 3.8 and later store a suspension only when
 * they have ended, so one that is resumed earlier returns at Manager's next restart.
 */
export function listStoppingRuns(since: number, input: PlanInput): ObservedTask[] {
  const { suspension, tasks } = input.observed;
  return suspension && getManagerTime(input) < since + STOP_TIMEOUT ? tasks.filter(isRunning) : [];
}

/** When Manager should resume the cluster by itself, by its own clock. Undefined if it should not. */
export function getResumeTime(
  desiredCluster: DesiredCluster,
  { state, since, until }: SuspensionRecord,
  input: PlanInput,
): number | undefined {
  if (desiredCluster.suspend || until === undefined || state === 'ended') return undefined;
  const stopDeadline = listStoppingRuns(since, input).length > 0 ? since + STOP_TIMEOUT : 0;
  return Math.max(getManagerTime({ ...input, now: until }), stopDeadline);
}
