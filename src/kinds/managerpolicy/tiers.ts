/** A template's `tiers`: their rules, the tasks that they expand to, and the retention during a change of tiers. */
import type { FieldPath } from '../../api/names.ts';
import type { ValidationResult } from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { parseDurationInput } from '../../api/values.ts';
import { computeRetentionSpan } from '../../backup/retention-span.ts';
import { getRetention, shortensRetention } from '../../backup/retention.ts';
import { computeSpanDays, planTiers, type TierName } from '../../backup/tiers.ts';
import {
  checkDailyCron,
  findTransitionHour,
  getDayFields,
  resolveDailyTime,
} from '../../schedule/daily-time.ts';
import type { CronNames } from '../../schedule/hashed-cron.ts';
import { toProperties } from '../../tasktypes/properties.ts';
import { asString, isRecord, type JsonObject } from '../../util/json.ts';
import { DAY } from '../../util/time.ts';
import { buildBackupSettings } from '../change-warnings.ts';
import { MAX_TIER_COUNTS, type TaskTemplate, tiersSchema } from './schema.ts';

/** One task of a template. */
export interface TemplateTask {
  readonly spec: Omit<TaskTemplate, 'tiers'>;
  /** Undefined if the template has no tiers. */
  readonly tier: string | undefined;
}

/** The daily tier has the template's name, so that it is the same task with or without tiers. */
const getTierTaskName = (template: string, tier: TierName): string =>
  tier === 'daily' ? template : `${template}-${tier}`;

/** A template whose tiers are invalid is returned as one task. Without `names`, an `H` stays unresolved. */
export function expandTiers(
  { tiers, ...spec }: TaskTemplate,
  names?: Omit<CronNames, 'task'>,
): TemplateTask[] {
  const { name, schedule, backup, maxAge, deletionPolicy } = spec;
  if (!tiers || !backup || !tiersSchema.safeParse(tiers).success) return [{ spec, tier: undefined }];
  const time = resolveDailyTime(
    asString(schedule?.cron),
    asString(schedule?.timezone),
    names && { ...names, task: name },
  );
  return planTiers(tiers).map(({ name: tier, days, retention }) => ({
    tier,
    spec: {
      ...spec,
      name: getTierTaskName(name, tier),
      schedule: { ...schedule, cron: `${time} ${days}` },
      backup: { ...backup, ...retention },
      // The daily tier's `maxAge` is measured from the last success of any tier.
      maxAge: tier === 'daily' ? maxAge : undefined,
      // Otherwise removing a tier would delete its task, and Manager would purge its snapshots.
      deletionPolicy: tier !== 'daily' && deletionPolicy === 'Delete' ? undefined : deletionPolicy,
    },
  }));
}

export function checkTiers(
  template: JsonObject,
  root: FieldPath,
  { errors, warnings }: ValidationResult,
): void {
  if (template.tiers === undefined) return;
  const reportError = (message: string, ...path: FieldPath): void =>
    void errors.push({ path: [...root, ...path], message });
  const { backup } = template;
  if (!isRecord(backup)) return reportError('are only for a backup', 'tiers');
  for (const field of ['retention', 'retentionDays'].filter((item) => backup[item] !== undefined))
    reportError('cannot go with tiers, which set the retention; remove it', 'backup', field);
  if (backup.purgeOnly === true) reportError('cannot go with tiers', 'backup', 'purgeOnly');
  if (!['', 'disabled'].includes(asString(backup.retentionLockMode)))
    reportError('cannot go with tiers, whose snapshots share files', 'backup', 'retentionLockMode');

  const schedule = getRecordAt(template, 'schedule');
  const [cron, timezone] = [asString(schedule.cron), asString(schedule.timezone)];
  const daily = checkDailyCron(cron);
  if (!daily.ok) return reportError(`${daily.error}; tiers choose the days`, 'schedule', 'cron');
  const hour = findTransitionHour(cron, timezone);
  if (hour !== undefined) {
    warnings.push({
      path: [...root, 'schedule', 'cron'],
      message: `clock changes skip or repeat hour ${hour}, so the tiers run at "${resolveDailyTime(cron, timezone, undefined)}"`,
    });
  }
  const maxAge = parseDurationInput(asString(template.maxAge));
  if (maxAge.ok && maxAge.value > 0 && maxAge.value < DAY) {
    warnings.push({
      path: [...root, 'maxAge'],
      message: 'is shorter than the 1d between two runs, so the task will go overdue; raise it',
    });
  }
}

type BackupSection = NonNullable<TaskTemplate['backup']>;
type RetentionFields = Pick<BackupSection, 'retention' | 'retentionDays'>;

const isShorter = (before: RetentionFields, after: RetentionFields): boolean =>
  shortensRetention(toProperties('backup', before), toProperties('backup', after));

/** The retention under which `after` would keep every snapshot of `before` for as long as `before` would have. */
function findEquivalentRetention(before: TemplateTask, after: TemplateTask): RetentionFields | undefined {
  const { retention, retentionDays } = before.spec.backup ?? {};
  if (before.tier === undefined) return after.tier === undefined ? undefined : { retention, retentionDays };
  // A daily tier that takes over another tier's days would reach its count sooner.
  const [oldDays = '', newDays] = [before, after].map(({ spec }) =>
    getDayFields(asString(spec.schedule?.cron)),
  );
  if (!retention || retention > MAX_TIER_COUNTS.daily || oldDays === newDays) return undefined;
  const isLowered = (after.spec.backup?.retention ?? retention) < retention;
  if (isLowered || after.spec.backup?.retentionDays !== undefined) return undefined;
  const span = computeSpanDays(oldDays, retention);
  const newSpan = after.tier === undefined ? retention : computeSpanDays(newDays ?? '', retention);
  return newSpan < span ? { retention: span, retentionDays } : undefined;
}

/** The greatest age that a snapshot reaches under the task's own retention. 0 if that is unbounded or unknown. */
function computeRetainedDays({ spec: { schedule, backup } }: TemplateTask): number {
  const { timing, properties } = buildBackupSettings({ ...schedule }, { ...backup });
  const span = computeRetentionSpan(timing, getRetention(properties))?.most ?? Infinity;
  return span < Infinity ? Math.ceil(span / DAY) : 0;
}

/**
 * Adding or removing tiers purges nothing. Returns the spec of `after` with the longer retention that it needs until
 * the snapshots of `before` have expired, or undefined if its own suffices. With `isCarrying`, `before` already has
 * such a retention.
 */
export function carryRetention(
  before: TemplateTask,
  after: TemplateTask,
  isCarrying = false,
): TemplateTask['spec'] | undefined {
  const { backup } = after.spec;
  const { retention, retentionDays } = before.spec.backup ?? {};
  const carried = isCarrying ? { retention, retentionDays } : findEquivalentRetention(before, after);
  if (!backup || !carried || !isShorter(carried, backup)) return undefined;
  // A carried age applies to the new snapshots too, so it must cover the span of their count.
  const days = carried.retentionDays && Math.max(carried.retentionDays, computeRetainedDays(after));
  return { ...after.spec, backup: { ...backup, ...carried, retentionDays: days } };
}
