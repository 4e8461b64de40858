/**
 * What the rules of all kinds share. A rule is a check that spans fields. Rules run even when single fields are
 * wrong, so that every problem is reported at once, and therefore assume no types.
 */
import { hasZonePrefix } from '../schedule/cron.ts';
import { parseHashedCron } from '../schedule/hashed-cron.ts';
import { asString, type JsonObject } from '../util/json.ts';
import { quote } from '../util/text.ts';
import type { FieldPath, FieldProblem } from './names.ts';
import { parseDurationInput } from './values.ts';

export interface ValidationResult {
  readonly errors: FieldProblem[];
  readonly warnings: FieldProblem[];
}

/** What a rule may depend on beside the object. */
export interface ValidationContext {
  /** Whether scylla-operator 1.18 or later syncs the object. Undefined if that is not known, as for a manifest. */
  readonly operatorInCharge?: boolean;
}

export type ValidationRules = (
  spec: JsonObject,
  validation: ValidationResult,
  namespace: string | undefined,
  validationContext?: ValidationContext,
) => void;

export const DUPLICATE_ZONE_MESSAGE = 'give the zone either as TZ= in cron or as timezone, not both';

/**
 * Manager searches five years ahead for a cron's next run. Five years contain every calendar date, so the start is
 * arbitrary.
 */
const REFERENCE_TIME = Date.UTC(2026, 0, 1);

/** `scheduleProblems` receives the problems of a schedule that Manager would accept but that is clearly unintended. */
export function checkSchedule(
  schedule: JsonObject,
  path: FieldPath,
  scheduleProblems: FieldProblem[],
  warnings: FieldProblem[],
): void {
  const [cron, timezone] = [asString(schedule.cron), asString(schedule.timezone)];
  if (cron === '') return;
  if (timezone !== '' && hasZonePrefix(cron))
    scheduleProblems.push({ path: [...path, 'timezone'], message: DUPLICATE_ZONE_MESSAGE });
  const parsed = parseHashedCron(cron);
  if (parsed.ok && parsed.value.next(REFERENCE_TIME) === undefined) {
    scheduleProblems.push({
      path: [...path, 'cron'],
      message: `${quote(cron)} never fires; check the day and month`,
    });
  }
  const interval = schedule.interval ? parseDurationInput(asString(schedule.interval)) : undefined;
  if (interval?.ok && interval.value > 0) {
    warnings.push({ path: [...path, 'interval'], message: 'is ignored, because cron is set; remove one' });
  }
}

export function checkNegativeValues(
  values: JsonObject,
  path: FieldPath,
  { warnings }: ValidationResult,
): void {
  for (const field of ['numRetries', 'intensity', 'parallel', 'smallTableThreshold']) {
    const value = values[field];
    if ((typeof value === 'number' ? value : Number(asString(value))) < 0) {
      warnings.push({ path: [...path, field], message: 'is negative, which has no defined meaning' });
    }
  }
}
