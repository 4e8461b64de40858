/** Suspends or resumes one cluster directly in Manager, with the planner's steps. It needs no daemon. */
import type { ClusterClient } from '../managerclient/client.ts';
import { isManagerError } from '../managerclient/errors.ts';
import type { Action, DesiredCluster, PlanInput } from '../model/index.ts';
import { PlanBuilder } from '../planner/plan-builder.ts';
import { parseSuspensionRecord, type SuspensionRecord } from '../planner/resume-task.ts';
import { isOwnSuspension } from '../planner/suspension-state.ts';
import { buildRecordAction, buildRequestActions, planSuspension } from '../planner/suspension.ts';
import { getManagerTime, isRunning } from '../planner/task-schedule.ts';
import { type Clock, runWithCancel, sleep } from '../util/clock.ts';
import { getErrorMessage } from '../util/text.ts';
import { SECOND } from '../util/time.ts';

/** A suspend request and the write after it are never aborted: a cluster must not stay suspended without a scheduled resume. */
const UNABORTABLE = new AbortController().signal;

export class ClusterSuspender {
  readonly #client: ClusterClient;
  readonly #clock: Clock;
  readonly #desiredCluster: DesiredCluster;
  #input: PlanInput;

  constructor(client: ClusterClient, clock: Clock, desiredCluster: DesiredCluster, input: PlanInput) {
    this.#client = client;
    this.#clock = clock;
    this.#desiredCluster = desiredCluster;
    this.#input = input;
  }

  /** The state at the last read. */
  get input(): PlanInput {
    return this.#input;
  }

  async refresh(signal: AbortSignal): Promise<void> {
    const { tasks, resumeTask, suspended } = await this.#client.listTasks(signal);
    const suspension = suspended || (await this.#client.isSuspended(signal)) ? {} : undefined;
    const observed = { ...this.#input.observed, tasks, resumeTask, suspension };
    this.#input = { ...this.#input, observed, now: this.#clock.now() };
  }

  /** Suspends the cluster until `until`. It must be unsuspended, or have a suspension that its resume task records. */
  async suspend(until: number, signal: AbortSignal): Promise<void> {
    const { suspension } = this.#input.observed;
    if (suspension) return this.#writeRecord({ state: 'active', until }, signal);

    const record = this.#buildRecord({ state: 'requested', since: getManagerTime(this.#input), until });
    await this.#sendActions(buildRequestActions(this.#desiredCluster, record, this.#input), signal);
    const failure = await this.#sendSuspendRequest();
    if (await this.#scheduleResume(record)) return;
    // After any other failure the request may still take effect, so its record stays.
    if (isManagerError(failure, 'rejected', 'notSent'))
      await this.#client.writeResumeTask(this.#input.observed.resumeTask, undefined, UNABORTABLE);
    throw failure instanceof Error ? failure : new Error('another client resumed the cluster immediately');
  }

  /** Returns whether the interrupted runs have ended. If so, Manager's resume no longer waits for them. */
  async completeSuspension(signal: AbortSignal): Promise<boolean> {
    await this.refresh(signal);
    const { suspension, tasks } = this.#input.observed;
    if (!suspension || tasks.some(isRunning)) return false;
    const { suspending } = planSuspension(new PlanBuilder(), this.#desiredCluster, this.#input);
    await this.#sendActions(suspending, signal);
    return true;
  }

  /** Records that the suspension ends now, so that Manager or a daemon resumes the cluster if this process exits. */
  async requestResume(signal: AbortSignal): Promise<void> {
    const { observed, now } = this.#input;
    const record = parseSuspensionRecord(observed.resumeTask);
    if (record && (!observed.suspension || isOwnSuspension(this.#desiredCluster, this.#input)))
      await this.#writeRecord({ until: Math.min(record.until ?? now, now) }, signal);
  }

  /** Returns whether the cluster is resumed. It is not while runs are still stopping. */
  async completeResume(signal: AbortSignal): Promise<boolean> {
    await this.refresh(signal);
    const { resumeTask, suspension } = this.#input.observed;
    // Without a resume task, the override of the annotation can be stored only after the resume.
    const desiredCluster = resumeTask
      ? this.#desiredCluster
      : { ...this.#desiredCluster, suspendUntil: undefined };
    const { resuming } = planSuspension(new PlanBuilder(), desiredCluster, this.#input);
    await this.#sendActions(resuming, signal);
    if (suspension && !resuming.some(({ kind }) => kind === 'setSuspended')) return false;
    if (!resumeTask && this.#buildRecord({}).override) await this.#writeRecord({ state: 'ended' }, signal);
    return true;
  }

  /**
   * Manager responds only when the interrupted runs have ended, which can take minutes. So this returns as soon as it
   * shows the suspension. Returns the request's error, if any.
   */
  #sendSuspendRequest(): Promise<unknown> {
    return runWithCancel(UNABORTABLE, async (controller) => {
      const { signal } = controller;
      const response = this.#client
        .setSuspended(true, signal)
        .catch((error: unknown) => error)
        .finally(() => controller.abort());
      while (await sleep(this.#clock, SECOND, signal))
        if (await this.#client.isSuspended(signal).catch(() => false)) controller.abort();
      return response;
    });
  }

  /** Returns false if the cluster is not suspended. */
  async #scheduleResume(record: SuspensionRecord): Promise<boolean> {
    try {
      await this.refresh(UNABORTABLE);
      if (!this.#input.observed.suspension) return false;
      await this.#writeRecord({ ...record, state: 'active' }, UNABORTABLE);
      return true;
    } catch (error) {
      const message = `it may be suspended with no resume scheduled, so run the command again: ${getErrorMessage(error)}`;
      throw new Error(message, { cause: error });
    }
  }

  /** The stored record with `changes`, as a command's. A command replaces the end that an annotation gives. */
  #buildRecord(changes: Partial<SuspensionRecord>): SuspensionRecord {
    const { suspendUntil, owner } = this.#desiredCluster;
    const { observed, now } = this.#input;
    const stored = parseSuspensionRecord(observed.resumeTask);
    // If this user may not read the annotation, the record of its suspension has the same time.
    const recordedEnd = stored?.ownerUid === owner.uid ? stored.until : undefined;
    const annotatedEnd = (suspendUntil?.known ? suspendUntil.value : recordedEnd) ?? 0;
    const override = annotatedEnd > now ? { uid: owner.uid, until: annotatedEnd } : stored?.override;
    const defaults = { state: 'ended', since: getManagerTime(this.#input) } as const;
    return { ...defaults, ...stored, ...changes, ownerUid: undefined, override };
  }

  #writeRecord(changes: Partial<SuspensionRecord>, signal: AbortSignal): Promise<void> {
    const action = buildRecordAction(this.#desiredCluster, this.#buildRecord(changes), this.#input);
    return this.#sendActions([action], signal);
  }

  async #sendActions(actions: readonly Action[], signal: AbortSignal): Promise<void> {
    const client = this.#client;
    for (const action of actions) {
      if (action.kind === 'writeResumeTask')
        await client.writeResumeTask(action.resumeTask, action.write, signal);
      else if (action.kind === 'setSuspended')
        await client.setSuspended(action.suspended, signal, action.startMissed);
      else if (action.kind === 'startTask') await client.startTask(action.target, signal);
      else throw new Error(`unexpected action ${action.kind} in the steps of a suspension`);
    }
  }
}
