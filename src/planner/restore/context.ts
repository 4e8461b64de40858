import { ANNOTATIONS } from '../../api/names.ts';
import type {
  BlockingReason,
  DesiredRestore,
  ObservedTask,
  PlanInput,
  RestoreContent,
  RestoreOutcome,
  RestoreRecord,
  RestoreStep,
} from '../../model/index.ts';
import { formatKubectlAnnotate } from '../../model/names.ts';
import { isRestore } from '../../tasktypes/restore.ts';
import { LABELS, parseOwnerLabel } from '../labels.ts';
import type { PlanBuilder } from '../plan-builder.ts';

export const describeStep = (content: RestoreContent): string => `the ${content.toLowerCase()} restore`;

/** The planning context of one restore. `record` starts as the stored status, and ends as the status to write. */
export class RestorePlanContext {
  readonly builder: PlanBuilder;
  readonly restore: DesiredRestore;
  readonly input: PlanInput;
  record: RestoreRecord;

  /** Whether `run-requested-at` differs from the handled value in status. */
  readonly isRunRequested: boolean;

  constructor(builder: PlanBuilder, restore: DesiredRestore, input: PlanInput) {
    this.builder = builder;
    this.restore = restore;
    this.input = input;
    const { runRequest, record } = restore;
    this.isRunRequested = runRequest !== undefined && runRequest !== record.handledRequest;
    // Mark `runRequest` as handled even if it starts nothing. Otherwise a stale `run-requested-at` on a copied object
    // would retry the restore after a failure.
    this.record = { ...record, handledRequest: runRequest ?? record.handledRequest, awaiting: undefined };
  }

  get requestCommand(): string {
    return formatKubectlAnnotate(this.restore.owner, ANNOTATIONS.runRequestedAt, '"$(date +%s)"');
  }

  /** The step that has begun and not succeeded. */
  get openStep(): RestoreStep | undefined {
    const last = this.record.steps.at(-1);
    return last?.completedAt === undefined ? last : undefined;
  }

  /** Unique, so that Manager itself refuses a second task for the step. */
  getTaskName(content: RestoreContent): string {
    const { name, uid } = this.restore.owner;
    return `${name}-${content.toLowerCase()}-${uid.replaceAll('-', '').slice(-12)}`;
  }

  ownsTask({ labels }: ObservedTask): boolean {
    return parseOwnerLabel(labels)?.uid === this.restore.owner.uid;
  }

  findTask({ content, taskId }: Pick<RestoreStep, 'content' | 'taskId'>): ObservedTask | undefined {
    return this.input.observed.tasks.find(
      (task) =>
        isRestore(task) &&
        (task.id === taskId ||
          task.name === this.getTaskName(content) ||
          (this.ownsTask(task) && task.labels[LABELS.restoreStep] === content)),
    );
  }

  updateRecord(changes: Partial<RestoreRecord>): void {
    this.record = { ...this.record, ...changes };
  }

  updateStep(step: RestoreStep): void {
    this.updateRecord({ steps: this.record.steps.with(-1, step) });
  }

  finish(reason: RestoreOutcome, message: string): void {
    this.updateRecord({ outcome: { reason, message } });
  }

  block(blockingReason: BlockingReason): void {
    this.builder.blockAction(this.restore, blockingReason);
  }

  waitForRun(message: string): void {
    this.builder.waitForRun(this.restore, message, this.input.now);
  }

  /**
   * True once a user has confirmed `confirmationKey`; until then the restore is blocked. A request counts only if
   * status was already awaiting that key, because a copied object keeps its old annotations.
   */
  requireConfirmation(
    confirmationKey: string,
    reason: BlockingReason['reason'],
    explanation: string,
  ): boolean {
    const { confirmed = [] } = this.record;
    if (confirmed.includes(confirmationKey)) return true;
    if (this.isRunRequested && this.restore.record.awaiting === confirmationKey) {
      this.updateRecord({ confirmed: [...confirmed, confirmationKey] });
      return true;
    }
    this.updateRecord({ awaiting: confirmationKey });
    this.block({ reason, message: `${explanation}. To confirm and continue, run: ${this.requestCommand}` });
    return false;
  }
}
